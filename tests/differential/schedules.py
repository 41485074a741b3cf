"""Random schedules, since any value within a field's range must give a right plan."""

import random
import re
from pathlib import Path

TABLE = (Path(__file__).parents[2] / "ir" / "plan" / "schedule.def").read_text()
FIELDS = re.findall(r"^(?:NUMBER|FLAG)\((\w+), +ON_(\w+)(?:, +(\d+), ([^)]*))?\)", TABLE, re.M)


def draw(generator, least, most):
    if not least:
        return generator.choice(("true", "false"))
    if most == "UNLIMITED" and generator.random() < 0.3:
        return "unlimited"
    base, _, shift = most.replace("UNLIMITED", "1 << 16").partition(" << ")
    largest = int(base) << int(shift or 0)
    # Small values count most: they make a small program take the paths of a large one.
    return max(int(least), int(largest ** generator.random() ** 2) - generator.randint(0, 1))


def random_schedules(source, device, fixed):
    """An entry's schedule follows from its name, so it stays the same while a failure shrinks."""
    lines = []
    for entry in re.findall(r"^entry (\w+)", source, re.M):
        generator = random.Random(entry)
        lines.append(f"[{device} {entry}]")
        for name, devices, least, most in FIELDS:
            if devices in ("BOTH", device.upper()) and generator.random() < 0.7:
                lines.append(f"{name} = {draw(generator, least, most)}")
        lines += [f"{name} = {value}" for name, value in fixed.items()]
    return "\n".join(lines)
