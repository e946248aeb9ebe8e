"""Small PDFs for tests."""

import zlib


def pdf(*pages, forms=0):
    """Each page is a list of lines. With `forms`, the first also draws 10 ** forms nested pieces of text."""

    def stream(data, more=""):
        packed = zlib.compress(data.encode("cp1252"))
        return (
            f"<< {more} /Filter /FlateDecode /Length {len(packed)} >>\nstream\n".encode()
            + packed
            + b"\nendstream"
        )

    def resources(form):
        return f"/Resources << /Font << /F 3 0 R >> /XObject << /X {form} 0 R >> >>"

    first_form = 4 + 2 * len(pages)
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 600 800] >>".encode(),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for lines in pages:
        page = f"<< /Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R {resources(first_form)} >>"
        text = " ".join(f"({line}) Tj 0 -14 Td" for line in lines)
        objects += [page.encode(), stream(f"BT /F 10 Tf 20 780 Td {text} ET" + " /X Do" * bool(forms))]
    for level in range(forms + 1):
        drawn = "/X Do " * 10 if level < forms else "BT /F 10 Tf (x) Tj ET"
        objects.append(stream(drawn, f"/Subtype /Form /BBox [0 0 600 800] {resources(len(objects) + 2)}"))
    data, table = b"%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(objects) + 1
    end = f"xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(data)}\n%%EOF\n"
    return data + end.encode()
