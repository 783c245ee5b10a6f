"""The Markdown tables of `accuracy.py`. Every method is averaged over the folds that it has run."""

import datasets
import pandas as pd

BASELINES = ["svc", "forest", "boosting"]
TUNED_METRICS = ["f1_macro", "balanced_accuracy"]


def format_markdown(table, formats):
    def format_value(name, value):
        return "" if pd.isna(value) else format(value, formats.get(name, ".4f"))

    lines = [["set", *table.columns], ["---", *["--:"] * table.shape[1]]]
    lines += [
        [name, *(format_value(column, value) for column, value in row.items())]
        for name, row in table.iterrows()
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def build_tables(records):
    records = records.reindex(
        columns=["set", "method", "fold", "agreement", "seconds", "nodes", "log_loss", *TUNED_METRICS]
    )
    counts = records.groupby(["set", "method"]).size()
    means = records.groupby(["set", "method"]).mean()

    def select_means(field, sets):
        table = means[field].unstack().reindex(columns=[*BASELINES, "rbfkit", "small"])
        return table.loc[[name for name in sets if name in table.index]]

    def get_costs(sets):
        nodes, seconds = select_means("nodes", sets), select_means("seconds", sets)
        return {
            "nodes": nodes.rbfkit,
            "vectors": nodes.svc,
            "seconds": seconds.rbfkit,
        }

    formats = {
        "lead": "+.2f",
        "ratio": ".3f",
        "nodes": ",.0f",
        "vectors": ",.0f",
        "seconds": ".1f",
    }
    for sets in (datasets.SMALL, datasets.LARGE):
        table = select_means("agreement", sets).drop(columns="small")
        table.insert(3, "best peer", table[BASELINES].max(axis=1))
        table = table.assign(lead=100 * (table.rbfkit - table["best peer"]), **get_costs(sets))
        if sets is datasets.SMALL:
            table.loc["**mean**"] = table.mean()
        yield "Accuracy", format_markdown(table, formats)

    loss = 1 - select_means("agreement", datasets.MULTI)[["svc", "forest", "rbfkit"]]
    loss = loss.assign(ratio=loss.rbfkit / loss[["svc", "forest"]].min(axis=1), **get_costs(datasets.MULTI))
    loss.loc["**mean**", "ratio"] = loss.ratio.mean()
    yield "Hamming loss", format_markdown(loss.drop(columns="vectors"), formats)

    paired = (
        records.merge(records.loc[records.method == "small", ["set", "fold"]])
        .groupby(["set", "method"])
        .mean()
    )
    if len(paired):
        score, nodes = (
            paired[key].unstack().reindex(columns=["svc", "small"]) for key in ("agreement", "nodes")
        )
        small = pd.DataFrame(
            {"svc": score.svc, "vectors": nodes.svc, "rbfkit": score.small, "nodes": nodes.small}
        )
        small["lead"] = 100 * (small.rbfkit - small.svc)
        small.loc["**mean**", "lead"] = small.lead.mean()
        yield "Small networks", format_markdown(small, formats)

    log_loss = select_means("log_loss", datasets.SMALL | datasets.LARGE)[["svc", "rbfkit"]].dropna()
    log_loss.loc["**mean**"] = log_loss.mean()
    yield "Log loss", format_markdown(log_loss, formats)
    for metric in sorted(set(TUNED_METRICS) & set(records.method)):
        scores = means[metric].unstack()[["rbfkit", metric]].dropna()
        yield metric, format_markdown(scores.set_axis(["default", "tuned for it"], axis=1), formats)
    partial = [f"{method} on {name}: {count}" for (name, method), count in counts.items() if count < 5]
    yield "Runs of fewer than five folds", "; ".join(partial) or "none"
