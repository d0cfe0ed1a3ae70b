"""Rewrites the reference in settings.md from the settings' declarations: python docs/reference.py"""

from itertools import groupby
from pathlib import Path

from forethought.settings import declared

PAGE = Path(__file__).parent / "topics" / "settings.md"
HEADING = "\n## Every setting\n"


def page() -> str:
    parts = [PAGE.read_text("utf-8").partition(HEADING)[0] + HEADING]
    for group, settings in groupby(declared().items(), lambda item: item[1][0]):
        rows = []
        for name, (_, setting) in settings:
            only = f" Backends: {', '.join(setting.backends)}." if setting.backends else ""
            rows.append(f"| `{name}` | {setting.described}{only} |\n")
        parts.append(f"\n### {group.title}\n\n| Setting | Meaning |\n|---|---|\n{''.join(rows)}")
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
