"""The log of a conformance run: a line of JSON for each case, of which the last one holds."""

import collections
import dataclasses
import json

VERSION = 1
PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"


@dataclasses.dataclass
class Result:
    case: str
    outcome: str
    # It tried to launch a kernel, and does not pass with a launcher that does nothing.
    counts: bool = False
    # The test took Heddle for the vendor's own back end.
    as_vendor: bool = False
    why: str = ""
    awaits_retry: bool = False

    @property
    def awaits_vendor(self):
        return self.outcome == SKIPPED and not self.as_vendor

    @property
    def function(self):
        return self.case.partition("[")[0]


def append(path, result):
    with path.open("a") as log:
        log.write(json.dumps({"version": VERSION, **dataclasses.asdict(result)}) + "\n")


def read(path):
    results = {}
    for line in path.read_text().splitlines() if path.exists() else []:
        fields = json.loads(line)
        if fields.pop("version") != VERSION:
            raise SystemExit(f"error: {path} is in another format; delete it")
        results[fields["case"]] = Result(**fields)
    return results


def reopen_failures(path):
    """Each stays a failure until it has run again, which it may not if the run selects cases."""
    for result in read(path).values():
        if result.outcome == FAILED:
            append(path, dataclasses.replace(result, awaits_retry=True))


def percent(part, whole):
    return 100 * part / whole if whole else 0


def report(results):
    """Prints a line for each test function, and returns the percentage of cases that pass."""
    functions = collections.defaultdict(list)
    for result in results.values():
        functions[result.function].append(result)

    columns = ["passed", "failed", "uncounted", "skipped"]
    print(*(f"{column:>9}" for column in columns), " function")
    total, whole = collections.Counter(), collections.Counter()
    for name, cases in functions.items():
        tally = collections.Counter(
            each.outcome if each.counts or each.outcome == SKIPPED else "uncounted"
            for each in cases
        )
        total += tally
        failures = [each for each in cases if each.outcome == FAILED]
        if tally[PASSED] or tally[FAILED] or failures:
            whole[bool(tally[PASSED] or tally[FAILED]), not failures] += 1
        print(*(f"{tally[column] or '':>9}" for column in columns), "", name)
        for why, count in collections.Counter(each.why for each in failures).most_common(3):
            print(f"{'':42}{count} x {why}")
    print(*(f"{total[column]:>9}" for column in columns), " in all\n")

    cases, counted = total[PASSED] + total[FAILED], whole[True, True] + whole[True, False]
    share = percent(total[PASSED], cases)
    print(f"{total[PASSED]} of {cases} cases pass: {share:.1f}%")
    print(
        f"{whole[True, True]} of {counted} functions pass whole: "
        f"{percent(whole[True, True], counted):.1f}%"
    )
    print(f"{whole[False, False]} more functions fail without launching a kernel")
    return share
