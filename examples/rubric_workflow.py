"""Optimise a workflow with two inputs by your own rubric, and then call the best version: python rubric_workflow.py"""

import forethought

flow = forethought.Workflow("explain")
facts = flow.step("facts", "List two facts about {topic}.", optional=True, max_tokens=60)
write = flow.step("write", "{facts}\n\nExplain {topic} to {audience}.", instruction="Use one sentence.", max_tokens=60)
check = flow.step("check", "Would {audience} understand this? Reply yes or no.\n\n{text}", temperature=0, max_tokens=3)


@flow.main
def explain(topic, audience):
    return write(topic=topic, audience=audience, facts=facts(topic=topic))


@flow.data
def load():
    topics = ["rain", "magnets", "taxes", "vaccines", "tides", "yeast"]
    return [{"topic": topic, "audience": who} for topic in topics for who in ("a child", "an engineer")]


@flow.evaluator  # or let a model mark it alone: flow.judge(rubric="One sentence that the audience would understand.")
def rubric(output, topic, audience):
    met = {
        "name the topic": topic in output.lower(),
        "keep under 30 words": len(output.split()) < 30,
        "suit the audience": check(text=output, audience=audience).lower().startswith("yes"),
    }
    return sum(met.values()) / len(met), "It should " + ", ".join(name for name in met if not met[name])


if __name__ == "__main__":
    best = forethought.optimize(flow, trials=3).frontier[0]
    print(f"{best['name']} ({best['changes']}) scores {best['test']['quality']:.2f}")
    tuned = forethought.deploy(best["path"])
    print(tuned(topic="rainbows", audience="a child"))
