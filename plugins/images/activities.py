"""Shows the model an image from the workspace."""

import asyncio

from ...plugin import (
    Image,
    PerdureError,
    Text,
    ToolContext,
    ToolError,
    ToolOutput,
    find_path,
    images,
    require_file,
    tool,
)


@tool(parallel=True, read_only=True, summary="file_path")
async def read_image(ctx: ToolContext, file_path: str) -> ToolOutput:
    """Look at a PNG, JPEG, WebP or GIF file. A large image is scaled down."""
    if (context := ctx.session.context) and context.accepts_images is False:
        message = f"the model {context.model} does not accept images. The user can switch with /model."
        raise ToolError(message, code="IMAGES_UNSUPPORTED")
    try:
        path, note = await find_path(ctx.workspace, file_path)
        require_file(await ctx.workspace.stat(path), file_path)
        data = await ctx.workspace.read(path, 0, images.MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise ToolError(f"could not read {file_path}: {error.strerror}", code="FS_IO_ERROR") from None
    try:
        image = await asyncio.to_thread(images.normalise, data)
    except PerdureError as error:
        raise ToolError(f"could not read {file_path}: {error}", code=error.code) from None
    block = Image(media_type=image.media_type, blob=await ctx.store.keep(image.data))
    caption = Text(text=f"{file_path}, shown at {image.width}x{image.height}{note}")
    return ToolOutput(content=(caption, block))
