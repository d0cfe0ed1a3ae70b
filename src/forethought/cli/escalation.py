"""What `forethought replay --escalate-to` prints."""

from typing import Any

from forethought.cli.tables import difference, number, print_table, share


def print_escalation(scores: dict[str, Any]) -> None:
    versus = scores["versus_large"]
    print_table(
        [
            ["Cascade", f"{scores['cheap']} ({scores['draw']}), then {scores['escalate_to']}"],
            ["Problems", f"{scores['problems']:,}"],
            ["Accuracy", share(scores["accuracy"], scores["accuracy_interval"])],
            ["Large alone", share(versus["accuracy"])],
            ["Escalated", share(scores["escalated_share"], scores["escalated_interval"])],
        ]
    )
    print()
    rows = [["--settle-threshold", "Accuracy", "Against the large model", "Escalated", "Cheap samples"]]
    for each in scores["thresholds"]:
        gap = difference(each["versus_large"]) if each["versus_large"]["interval"] else "-"
        costs = share(each["escalated_share"]), number(each["mean_cheap_samples"])
        rows.append([f"{each['settle_threshold']:g}", share(each["accuracy"]), gap, *costs])
    print_table(rows)
