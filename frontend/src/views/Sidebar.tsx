import { Menu, Monitor, Moon, Search, Settings, SquarePen, Sun } from "lucide-preact";
import { useState } from "preact/hooks";
import { route } from "../data/route";
import { sessions } from "../data/sessions";
import { Store, useStore } from "../data/store";
import { nextTheme, theme } from "../data/theme";
import { IconButton } from "../parts/Buttons";
import { Results } from "../sidebar/Results";
import { Sessions } from "../sidebar/Sessions";

/** On a narrow screen the sidebar is a drawer. */
export const drawer = new Store(false);
route.subscribe(() => drawer.set(false));

const THEME_ICONS = { system: Monitor, light: Sun, dark: Moon };

export const MenuButton = () => (
  <IconButton icon={Menu} label="Sessions" class="menu" onClick={() => drawer.set(true)} />
);

export function Sidebar() {
  const [all, open, scheme] = [useStore(sessions), useStore(drawer), useStore(theme)];
  const [query, setQuery] = useState("");
  return (
    <>
      {open && (
        <button type="button" class="scrim" aria-label="Close the list" onClick={() => drawer.set(false)} />
      )}
      <nav class={open ? "sidebar open" : "sidebar"} aria-label="Sessions">
        <header>
          <img src="icon.svg" alt="" />
          <b>Perdure</b>
          <a class="icon-button" href="#/settings" aria-label="Settings" title="Settings">
            <Settings />
          </a>
          <IconButton icon={THEME_ICONS[scheme]} label={`Theme: ${scheme}`} onClick={nextTheme} />
        </header>
        <a class="button" href="#/">
          <SquarePen /> New session
        </a>
        <label class="search">
          <Search />
          <input
            id="search"
            type="search"
            aria-label="Search"
            placeholder="Search"
            maxLength={500}
            value={query}
            onInput={(event) => setQuery(event.currentTarget.value)}
          />
        </label>
        <div class="sessions">
          {query.trim() ? <Results query={query.trim()} all={all ?? []} /> : all && <Sessions all={all} />}
        </div>
      </nav>
    </>
  );
}
