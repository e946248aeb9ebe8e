import base64
import io

from PIL import Image

from perdure.testing import call, calls


async def test_an_image_reaches_the_model_scaled_down_and_other_files_are_named_as_such(world, model):
    Image.new("RGB", (4096, 100), "red").save(world.cwd / "Écran\u202flarge.PNG")
    (world.cwd / "notes.png").write_text("not an image")
    names = ["Écran large.PNG", "notes.png", "missing.png", "."]
    model.add(calls(*(call("read_image", file_path=name) for name in names)), "It is red.")
    session = await world.run(using=["local", "images"])
    codes = [result.error and result.error.code for result in await session.results()]
    assert codes == [None, "INVALID_IMAGE", "FS_NOT_FOUND", "FS_NOT_REGULAR_FILE"]
    [url] = [
        part["image_url"]["url"] for part in model.requests[1].messages[-1]["content"] if "image_url" in part
    ]
    image = Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,"))))
    assert (image.size, image.getpixel((0, 0))) == ((2000, 49), (255, 0, 0))


async def test_read_image_says_so_when_the_model_cannot_see(configured, model):
    world = await configured(providers={"blind": {"base_url": model.base_url, "accepts_images": False}})
    Image.new("RGB", (8, 8)).save(world.cwd / "a.png")
    model.add(call("read_image", file_path="a.png"), "I cannot.")
    await world.run(using=["local", "images"])
    assert "does not accept images" in model.requests[1].texts("tool")[0]
