"""A fetched page is decoded as a browser would decode it."""

import codecs

import httpx
import pytest

from perdure.plugins.web.activities.download import Download

META = '<meta charset="Shift_JIS"><p>日本語'
OLD_META = '<meta http-equiv="Content-Type" content="text/html; charset=euc-jp"><p>日本語'


@pytest.mark.parametrize(
    ("content_type", "data", "text"),
    [
        ("text/html", META.encode("shift_jis"), META),
        ("text/html", OLD_META.encode("euc_jp"), OLD_META),
        ("text/html; charset=utf-8", META.encode(), META),
        ("text/html; charset=iso-8859-1", codecs.BOM_UTF8 + META.encode(), META),
        ("text/html; charset=utf-8", META.encode("utf-16"), META),
        ("text/html; charset=zlib", META.encode("shift_jis"), META),
        ("application/json", '"café"'.encode(), '"café"'),
    ],
)
def test_the_bom_goes_before_the_header_and_that_before_a_meta_tag(content_type, data, text):
    assert Download(httpx.URL("http://site.invalid"), 200, content_type, data).text == text
