paths = sorted({match["path"] for match in await grep("legacy_fetch", include="*.py")})
await asyncio.gather(*[read(path) for path in paths])
await asyncio.gather(*[edit(path, "legacy_fetch", "fetch", replace_all=True) for path in paths])
return f"Edited {len(paths)} files."
