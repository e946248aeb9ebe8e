import pytest

from support.editor import Editor
from support.shell import using


@pytest.fixture
async def open_editor(world):
    editors = []

    async def open_editor(*flags, abilities=None):
        editors.append(Editor(world.env, world.cwd, *using(world.model), *flags))
        return await editors[-1].connect(abilities)

    yield open_editor
    for editor in editors:
        if editor.id:
            world.session(editor.id)
        await editor.close()
