"""polc explain --dot, as Graphviz reads it."""

import json

import harness


def draw(artifact):
    """The labels of the clusters, and the edges as pairs of labels."""
    text = harness.polc("explain", artifact, "--dot").stdout
    done = harness.execute("dot", "-Tdot_json", input=text)
    assert not done.stderr
    graph = json.loads(done.stdout)
    labels = [each["label"] for each in graph["objects"]]
    edges = {
        (labels[e["tail"]], labels[e["head"]]) for e in graph["edges"] if e.get("style") != "invis"
    }
    return labels[: graph["_subgraph_cnt"]], edges


def test_stages_are_clusters_and_shared_params_are_linked(build):
    clusters, edges = draw(build(harness.MODELS / "sac.ir", {"H": 32, "B": 16}).artifact())
    assert {"entry act", "entry update"} <= set(clusters)
    assert sum(label.startswith("stage") for label in clusters) >= 3
    assert ("q", "q_target") in edges
    readers = [head for tail, head in edges if tail == "actor"]
    assert any("action, _ = sample" in label for label in readers)
    assert any("rsample" in label for label in readers)
    assert {"actor", "q", "q_target", "log_alpha"} <= {head for _, head in edges}
    assert len({label for edge in edges for label in edge}) < 40


def test_source_text_stays_text(build):
    model = build(
        'entry f(x: f32[4]) {\n\ty = f32((x > 0) & (x < 1)) * len(["a\\\\b"]) # "\n return y\n}'
    )
    _, edges = draw(model.artifact())
    assert any("(x > 0) &" in head and "len(" in head for _, head in edges)
