import numpy as np

from op_support.arguments import ints, named, refusals
from op_support.boxes import best, boxes, decoded, overlap, survivors
from op_support.sequences import joined, split
from op_support.suite import Suite

suite = Suite(globals())
add, normal, random = suite.add, suite.normal, suite.random
LIMITS = {"score_threshold": 0.2, "nms_top_k": 12, "keep_top_k": 9}


def counts(sequences):
    return np.array([len(rows) for rows in sequences], "int32")


def detections(images, by_score=False):
    """Each image is a list of (class, score, *box, index)."""
    tables = []
    for rows in images:
        order = best([row[1] for row in rows], most=9)
        tables.append(
            np.reshape([rows[i] for i in (order if by_score else sorted(order))], (-1, 7))
        )
    table, lod = joined(tables)
    return (table[:, :6], lod), (table[:, 6:].astype("int32"), lod), counts(tables)


def greedy(outlines, scores, nms_eta=1.0, normalized=True):
    return survivors(outlines, best(scores, 0.2, 12), 0.6, nms_eta, not normalized)


def by_class(all_boxes, all_scores, **attrs):
    options = {name: attrs[name] for name in ("nms_eta", "normalized") if name in attrs}
    return detections(
        [
            (label, scores[label, i], *outlines[i], 20 * image + i)
            for label in (1, 2)
            for i in greedy(outlines, scores[label], **options)
        ]
        for image, (outlines, scores) in enumerate(zip(all_boxes, all_scores))
    )


def ragged(outlines, scores, sizes):
    found = detections(
        [
            (label, scores[start + i, label], *outlines[start + i, label], (start + i) * 3 + label)
            for label in (1, 2)
            for i in sorted(greedy(outlines[start:, label], scores[start : start + size, label]))
        ]
        for start, size in zip(np.cumsum(sizes) - sizes, sizes)
    )
    return dict(zip(("Out", "Index", "NmsRoisNum"), found))


DENSE = {"BBoxes": boxes(random, 3, 20, extent=9), "Scores": random.random((3, 3, 20))}
DENSE["Scores"][1] = 0
GREEDY = LIMITS | {"nms_threshold": 0.6}
add("multiclass_nms", "", DENSE, lambda *inputs: by_class(*inputs)[0], GREEDY)
add(
    "multiclass_nms2",
    "",
    DENSE,
    lambda *inputs, **attrs: dict(zip(("Out", "Index"), by_class(*inputs, **attrs))),
    GREEDY | {"nms_eta": 0.5, "normalized": False},
)
inputs = {
    "BBoxes": boxes(random, 24, 3),
    "Scores": random.random((24, 3)),
    "RoisNum": ints(20, 0, 4),
}
add("multiclass_nms3", "", inputs, ragged, GREEDY)


def kept_rows(all_boxes, all_scores, limits):
    most, most_overlap, least = limits
    return ints(
        *(
            (image, label, i)
            for image, outlines in enumerate(all_boxes)
            for label, scores in enumerate(all_scores[image])
            for i in survivors(outlines, best(scores, least), most_overlap)[: int(most)]
        )
    ).astype("int64")


inputs = {"Boxes": DENSE["BBoxes"], "Scores": DENSE["Scores"], "Limits": np.array([6, 0.3, 0.2])}
add("nms_by_class", "", inputs, kept_rows)

# A square, the same turned by 45 degrees (overlap 0.5), and an arrowhead in it (overlap 0.25).
POLYGONS = np.array(
    [[0, 0, 4, 0, 4, 4, 0, 4], [2, 0, 4, 2, 2, 4, 0, 2], [0, 0, 2, 4, 4, 0, 2, 2.0]]
)
for threshold, kept in ((0.24, [0]), (0.26, [0, 2]), (0.49, [0, 2]), (0.51, [0, 1, 2])):
    add(
        "multiclass_nms",
        f"polygons_{round(threshold * 100)}",
        {"BBoxes": POLYGONS[None], "Scores": np.array([[[0.75, 0.5, 0.25]]])},
        lambda b, s, kept=kept: joined([np.array([[0, s[0, 0, i], *b[0, i]] for i in kept])]),
        LIMITS | {"nms_threshold": threshold, "background_label": -1},
    )

add(
    "locality_aware_nms",
    "",
    {
        "BBoxes": np.array([[[0, 0, 8, 8], [2, 0, 10, 8], [20, 0, 24, 4], [1, 0, 9, 8.0]]]),
        "Scores": np.array([[[0.75, 0.25, 0.5, 0.875]]]),
    },
    lambda *_: joined([np.array([[0, 1, 0.5, 0, 8.5, 8], [0, 0.5, 20, 0, 24, 4]])]),
    LIMITS,
)


def decayed(all_boxes, all_scores, use_gaussian):
    def rows(image, label):
        outlines, scores = all_boxes[image], all_scores[image, label]
        if not (order := best(scores, 0.2, 12)):
            return []
        pairs = np.triu([[overlap(outlines[i], outlines[j]) for j in order] for i in order], 1)
        own = pairs.max(0)[:, None]
        decay = np.exp(2 * (own**2 - pairs**2)) if use_gaussian else (1 - pairs) / (1 - own)
        lowered = zip(order, scores[order] * decay.min(0))
        return [(label, s, *outlines[i], 20 * image + i) for i, s in lowered if s > 0.3]

    found = detections((rows(image, 1) + rows(image, 2) for image in range(3)), by_score=True)
    return dict(zip(("Out", "Index", "RoisNum"), found))


for flag in (False, True):
    add(
        "matrix_nms",
        f"{flag}",
        DENSE,
        decayed,
        LIMITS | {"use_gaussian": flag, "post_threshold": 0.3},
    )

add(
    "nms",
    "",
    {"Boxes": boxes(random, 30)},
    lambda b: ints(*(survivors(b, range(30), 0.2) + [0] * 30)[:30]),
    {"iou_threshold": 0.2},
)


def retinanet(deltas, scores, anchors, infos):
    def rows(image, label):
        height, width, scale = infos[image]
        found = [
            (s[image].flat[i], decoded(a[i // 2], d[image, i // 2]) / scale)
            for d, s, a, least in zip(deltas, scores, anchors, (0.2, 0))
            for i in best(s[image].ravel(), least, 12)
            if i % 2 == label
        ]
        outlines = np.clip(
            [box for _, box in found], 0, [width / scale - 1, height / scale - 1] * 2
        )
        kept = survivors(outlines, best([score for score, _ in found]), 0.6, far=1)
        return [(label + 1, found[i][0], *outlines[i], 0) for i in kept]

    return detections((rows(image, 0) + rows(image, 1) for image in range(2)), by_score=True)[0]


inputs = {
    "BBoxes": named("d", [normal(2, n, 4) / 3 for n in (15, 3)]),
    "Scores": named("s", [random.random((2, n, 2)) for n in (15, 3)]),
    "Anchors": named("a", [boxes(random, n, extent=40) for n in (15, 3)]),
    "ImInfo": np.array([[30, 36, 2.0], [40, 30, 1]]),
}
add("retinanet_detection_output", "", inputs, retinanet, GREEDY | {"nms_eta": 1.0}, atol=1e-5)


def proposals(all_scores, all_deltas, infos, anchors, variances, pixel_offset=True):
    far, regions, chances = int(pixel_offset), [], []
    for scores, deltas, (height, width, *scale) in zip(all_scores, all_deltas, infos):
        scores = scores.transpose(1, 2, 0).ravel()
        moves = deltas.transpose(1, 2, 0).reshape(-1, 4) * variances.reshape(-1, 4)
        found = decoded(anchors.reshape(-1, 4), moves, far).clip(0, [width - far, height - far] * 2)
        sizes = (found[:, 2:] - found[:, :2]) / (scale or 1) + far
        kept = survivors(
            found, [i for i in best(scores, most=15) if min(sizes[i]) >= 5], 0.4, far=far
        )
        regions.append(found[kept[:6]] if kept else np.zeros((1, 4)))
        chances.append(scores[kept[:6], None] if kept else np.zeros((1, 1)))
    return {
        "RpnRois": joined(regions),
        "RpnRoiProbs": joined(chances),
        "RpnRoisNum": counts(regions),
    }


attrs = {"pre_nms_topN": 15, "post_nms_topN": 6, "nms_thresh": 0.4, "min_size": 5.0, "eta": 1.0}
head = {"Scores": random.random((2, 2, 3, 4)), "BboxDeltas": normal(2, 8, 3, 4) / 3}
priors = {"Anchors": boxes(random, 3, 4, 2, extent=40), "Variances": suite.positive(3, 4, 2, 4)}
sizes = np.array([[30, 36, 2.0], [3, 3, 1]])
add("generate_proposals", "", head | {"ImInfo": sizes} | priors, proposals, attrs, atol=1e-5)
for flag in (False, True):
    inputs = head | {"ImShape": sizes[:, :2]} | priors
    add(
        "generate_proposals_v2",
        f"{flag}",
        inputs,
        proposals,
        attrs | {"pixel_offset": flag},
        atol=1e-5,
    )


def collected(levels, scores):
    images = np.concatenate([np.repeat(range(3), lod[0]) for _, lod in levels])
    outlines, order = (
        np.vstack([rows for rows, _ in levels]),
        best(np.vstack(scores).ravel(), most=5),
    )
    found = [outlines[[i for i in order if images[i] == image]] for image in range(3)]
    return {"FpnRois": joined(found), "RoisNum": counts(found)}


inputs = {
    "MultiLevelRois": named(
        "r", [(boxes(random, 5), [[2, 0, 3]]), (boxes(random, 3), [[2, 0, 1]])]
    ),
    "MultiLevelScores": named("s", [normal(5, 1), normal(3, 1)]),
}
add("collect_fpn_proposals", "", inputs, collected, {"post_nms_topN": 5})


def distributed(regions):
    def level(rows):
        return np.digitize(np.sqrt((rows[:, 2:] - rows[:, :2] + 1).prod(1)), [8, 16])

    levels = [[rows[level(rows) == k] for rows in split(regions)] for k in range(3)]
    order = np.argsort(level(regions[0]), kind="stable")
    return {
        "MultiFpnRois": named("level", map(joined, levels)),
        "MultiLevelRoIsNum": named("count", map(counts, levels)),
        "RestoreIndex": np.argsort(order)[:, None].astype("int32"),
    }


LEVELS = {"min_level": 2, "max_level": 4, "refer_level": 3, "refer_scale": 8}
inputs = {"FpnRois": (boxes(random, 30, extent=45), [[12, 0, 18]])}
add("distribute_fpn_proposals", "", inputs, distributed, LEVELS)

test_refusals = refusals(
    ("multiclass_nms", "Scores must have shape", LIMITS | DENSE | {"Scores": normal(3, 3, 19)}),
    (
        "distribute_fpn_proposals",
        "its 2 rows",
        LEVELS | {"FpnRois": normal(2, 4), "RoisNum": ints(3)},
    ),
)
