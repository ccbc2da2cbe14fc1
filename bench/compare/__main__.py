"""Measures oxmpi beside Open MPI, MPICH and Intel MPI, and redraws docs/performance.md."""

import argparse
import datetime
import platform
import re
import sys
import tempfile
import time
from pathlib import Path

import libraries
import page
from libraries import RunError
from parts import HERE, IMB_MAX, MIB, PARTS, USUAL, Setup
from results import Result


def machine() -> str:
    """The hardware and the kernel, in a line."""
    cpus = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpus, re.MULTILINE)
    virtual = " in a virtual machine" if re.search(r"\bhypervisor\b", cpus) else ""
    kernel = ".".join(platform.release().split(".")[:2])
    return f"{libraries.CPUS} CPUs of {model[1] if model else platform.machine()}{virtual}, Linux {kernel}"


def measure(part: str, setup: Setup, rounds: int) -> tuple[Result, list[str]]:
    """Runs the rounds of a part. Returns its result, and a line for each trial that failed."""
    trials = list(PARTS[part].trials(setup))
    versions = ", ".join(dict.fromkeys(f"{it.name} {it.version}" for it in setup.everyone()))
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    result = Result(machine(), today, versions, rounds, {name: {} for name, _ in trials})
    failures = []
    for turn in range(rounds):
        began = time.monotonic()
        # Each round starts with another contestant, so that none always follows the same one.
        first = turn % len(trials)
        for name, run in trials[first:] + trials[:first]:
            try:
                for case, batches in run().items():
                    for batch in batches:
                        result.add(name, case, batch)
            except RunError as error:
                failures.append(f"{part} on {name}: {error}")
        seconds = time.monotonic() - began
        print(f"{part}: round {turn + 1} of {rounds} took {seconds:.1f} s", file=sys.stderr)
    return result, failures


def read_options() -> argparse.Namespace:
    """The command line, checked."""
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"some of {', '.join(PARTS)}, or all (default: {' '.join(USUAL)})")
    add("--prefix", type=Path, help="where oxmpi is installed; without it, only redraw the page")
    add("--rounds", type=int, default=5, help="how often each library runs each part (default: 5)")
    add("--rust-cases", type=Path, help="the built example `cases`, for the part `rust`")
    add("--imb-max", type=int, default=IMB_MAX, metavar="MIB", help="IMB's greatest size")
    add("--docs", type=Path, default=HERE.parents[1] / "docs", help="the folder to write in")
    options = parser.parse_args()
    named = " ".join(options.parts).replace(",", " ").lower().split()
    if unknown := [name for name in named if name not in (*PARTS, "all")]:
        parser.error(f"there is no part {unknown[0]}: there are {', '.join(PARTS)}")
    if min(options.rounds, options.imb_max) < 1:
        parser.error("--rounds and --imb-max must be at least 1")
    if named and not options.prefix:
        parser.error("measuring needs --prefix")
    options.parts = list(PARTS) if "all" in named else named or USUAL
    return options


def main() -> int:
    """Saves and redraws after each part, so that an interrupted run keeps what it has."""
    options = read_options()
    options.docs.mkdir(parents=True, exist_ok=True)
    if not options.prefix:
        page.redraw(options.docs)
        return 0
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        ours, peers = libraries.ours(options.prefix), libraries.peers()
        rust_cases = options.rust_cases and options.rust_cases.resolve()
        setup = Setup(ours, peers, Path(scratch), rust_cases, options.imb_max * MIB)
        for part in options.parts:
            try:
                result, failed = measure(part, setup, options.rounds)
            except RunError as error:
                failures.append(f"{part}: {error}")
                continue
            print(f"\n{PARTS[part].title}\n{page.part_table(part, result)}\n", flush=True)
            failures += failed
            # A peer that is missing from a table would flatter the ratios.
            if not failed:
                result.save(options.docs / page.FOLDER / f"{part}.json")
                page.redraw(options.docs)
    for failure in failures:
        print(f"Not saved: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (RunError, OSError) as fault:
        sys.exit(f"bench/compare: {fault}")
    except KeyboardInterrupt:
        sys.exit(130)
