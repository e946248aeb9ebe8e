"""A program that prints the text of a PDF, apart from the worker, since a file can make PDFium spin or crash.

Its arguments are the folder that holds pypdfium2, the file, the first page, how many lines are enough,
and its seconds of processor time.
"""

import resource
import sys
from contextlib import suppress

MAX_MEMORY_BYTES = 1024**3


def main() -> None:
    packages, path, (first, enough, seconds) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
    limits = {resource.RLIMIT_CPU: seconds, resource.RLIMIT_AS: MAX_MEMORY_BYTES, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (limit, limit))
    sys.path.append(packages)
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(path)
        if first > (total := len(document)):
            sys.exit(f"it has only {total} pages.")
        for number in range(first, total + 1):
            page = document[number - 1]
            # PDFium puts U+FFFE for a hyphen at the end of a line.
            text = page.get_textpage().get_text_range().replace("\ufffe", "-").replace("\0", "").strip()
            page.close()
            text = f"<<page {number} of {total}>>\n{text or '(no text: it may be a scan or a picture)'}\n"
            sys.stdout.buffer.write(text.encode(errors="replace"))
            sys.stdout.buffer.flush()
            if (enough := enough - text.count("\n")) < 0:
                break
    except pypdfium2.PdfiumError as error:
        locked = error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD
        sys.exit("it needs a password. Ask the user for a copy without one." if locked else str(error))


if __name__ == "__main__":
    main()
