"""Reads the manual's Markdown."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```\n", re.MULTILINE | re.DOTALL)


@dataclass
class Sample:
    page: str
    line: int  # of its first line of code
    language: str
    code: str
    output: str  # the `text` block that comes straight after it

    @property
    def file_name(self):
        """A sample that is a whole file names it in a comment on its first line."""
        named = re.match(r"(?://|#) (\w+\.\w+)\n", self.code)
        return named[1] if named else None


def samples_of(page, language=None):
    text = (ROOT / page).read_text()
    samples = []
    for block in FENCED.finditer(text):
        after = FENCED.match(text, block.end() + 1)
        output = after[3] if after and after[2] == "text" else ""
        samples.append(
            Sample(page, text.count("\n", 0, block.start()) + 2, *block.group(2, 3), output)
        )
    return [sample for sample in samples if language in (None, sample.language)]


def prose_of(page):
    return FENCED.sub("", (ROOT / page).read_text())
