"""A Helm post-renderer that drops the CRDs, which Volcano's chart has among its templates."""

import re
import sys

if __name__ == "__main__":
    documents = re.split(rb"(?m)^---[ \t]*\r?\n", sys.stdin.buffer.read())
    kind = re.compile(rb"(?m)^kind: *[\"']?CustomResourceDefinition\b")
    sys.stdout.buffer.write(b"---\n".join(text for text in documents if not kind.search(text)))
