from zachvit_timm.cli.printing import print_scores, print_subgroups
from zachvit_timm.scoring import score, subgroup_scores


def test_without_a_positive_class_the_printout_says_how_to_name_one(predictions, capsys):
    print_scores(score(predictions([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9]), intervals=True), None)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == ["Test scores on 4 images (95% intervals):", "accuracy 1.000 [0.398, 1.000]"]
    assert lines[-2].startswith("b 2 1.000 [0.158, 1.000]") and "--positive-class" in lines[-1]


def test_subgroups_are_one_line_each(predictions, capsys):
    rows = predictions([0, 1, 1], [0.1, 0.8, 0.2], positive=1, columns={"site": ["a\rb", "a\rb", ""]})
    print_subgroups(subgroup_scores(rows, ["site"]), "b")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[1] == ["site", "n", "roc_auc", "accuracy", "sensitivity", "specificity"]
    assert [line[:3] for line in lines[2:]] == [["(missing)", "1", "undefined"], ["a\\rb", "2", "1.000"]]
