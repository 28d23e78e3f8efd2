"""A paragraph for a paper's methods section. Each sentence is there only if the record bears it out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .tables import counted

Record = Mapping[str, Any]
_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "muon": "Muon for the hidden matrices and AdamW for the rest"}
_MOST_NAMED = 12  # classes


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _sample(record: Record) -> str:
    return "exam" if record["data"]["exams"] else "image"


def model_name(record: Record) -> str:
    return record["settings"]["model"] if "settings" in record else record["model"]


def _task(record: Record) -> Iterator[str]:
    data, (_, height, width) = record["data"], record["input_size"]
    classes, verb = data["classes"], "trained" if "settings" in record else "evaluated"
    named = f" ({_listed(classes)})" if len(classes) <= _MOST_NAMED else ""
    yield (
        f"We {verb} the model {model_name(record)} ({record['parameters']:,} parameters), which assigns inputs of "
        f"{width} \N{MULTIPLICATION SIGN} {height} pixels to {len(classes):,} classes{named}."
    )
    if renamed := [f"{old} as {new}" for old, new in (data.get("class_map") or {}).items() if old != new]:
        yield f"Of the data's classes, we counted {_listed(renamed)}."
    if left_out := [f"{count:,} ({reason})" for reason, count in data["left_out"].items() if count]:
        yield f"The following numbers of {_sample(record)}s were left out: {_listed(left_out)}."


def _splits(record: Record) -> Iterator[str]:
    data, settings, sample = record["data"], record["settings"], _sample(record)
    whole = f", keeping {data['grouping']} together" if data["grouping"] else ""
    sizes = f"{_some(data['train'], sample)} for training and {data['validation']:,} for validation"
    if record["folds"]:
        count, column = len(record["folds"]), settings["folds_by"]
        how = (
            f"leaving out one value of {column} at a time ({count} folds)"
            if column
            else f"{count}-fold cross-validation"
        )
        yield f"Performance was estimated by {how}{whole}."
        yield "Each fold had its own model and validation data, and the out-of-fold predictions were pooled."
        yield f"A final model, which these scores do not test, used {sizes}."
        yield "Numbers of epochs and any temperature below are the final model's."
    else:
        if given := data["given_splits"]:
            yield f"The {_listed(given)} {'splits' if len(given) > 1 else 'split'} came with the data."
        if drawn := [split for split in ("validation", "test") if split not in given]:
            yield f"We drew the {_listed(drawn)} {'splits' if len(drawn) > 1 else 'split'} at random{whole}."
        yield f"We used {sizes}."
    if settings["shots"]:
        draw = f"a random draw of {_some(settings['shots'], sample)} per class"
        if settings["validation_in_shots"]:
            yield f"The training and validation data together were {draw}."
        else:
            yield f"The labelled training data was {draw}; the validation data was labelled in addition."


def _augmentation(record: Record) -> Iterator[str]:
    recipe, exams = record["recipe"], record["data"]["exams"]
    if exams:
        layout = recipe["layout"]["kind"]
        yield f"Each exam became one image in the {layout} layout, with the SSDA regime {recipe['ssda']} in training."
    if not recipe["augment"]:
        yield f"We used no {'other ' * exams}augmentation."
        return
    changes = ["left-right mirroring"] if recipe["mirror"] else []
    if not exams:
        changes += [f"rotation by up to {recipe['degrees']:g} degrees"] if recipe["degrees"] else []
        changes += ["zoom", "shifts"] if recipe["zoom"] else ["shifts"]
    changes += ["changes of brightness and contrast"] if recipe["contrast"] else []
    if changes:
        yield f"Augmentation included random {_listed(changes)}."
    if not exams and recipe["colour"] and record["input_size"][0] == 3:
        yield "Any colour in an image was also changed at random in hue and saturation."
    if not exams and recipe["patch_share"] < 1:
        yield f"Each step saw a random {recipe['patch_share']:.0%} of an image's patches."


def _start(record: Record) -> Iterator[str]:
    settings, recipe = record["settings"], record["recipe"]
    start = f"the pretrained weights of {settings['model']}" if settings["pretrained"] else "random weights"
    early = settings["pretrained"] and recipe["freeze_early"]
    kept = " and changed only the classifier" if recipe["frozen"] else " and left the first layers as they were" * early
    yield f"Training started from {start}{kept}."
    if settings["teacher"]:
        extra = ", which also labelled further images" if settings["unlabelled"] else ""
        yield f"The model was distilled from the teacher {settings['teacher']}{extra}."


def _training(record: Record) -> Iterator[str]:
    settings, recipe = record["settings"], record["recipe"]
    rate = f"learning rate {recipe['lr']:g}"
    rate += f" ({recipe['head_lr']:g} for the classifier)" if recipe["head_lr"] else ""
    rate += " after a warm-up and before a linear decay" if recipe["schedule"] else ""
    details = [rate, f"batch size {recipe['batch_size']}"]
    details += [
        f"{key.replace('_', ' ')} {recipe[key]:g}" for key in ("weight_decay", "label_smoothing") if recipe[key]
    ]
    epochs, optimiser = _some(len(record["history"]), "epoch"), _OPTIMISERS[recipe["optimizer"]]
    yield f"We minimised cross-entropy for {epochs} with {optimiser}: {', '.join(details)}, seed {settings['seed']}."
    if record["precision"] == "float32":
        yield "Training and scoring ran in float32."
    else:
        yield f"Training ran in {record['precision']} mixed precision, and scoring in float32."
    if recipe["balance"]:
        yield "Batches drew each class equally often."
    if recipe["class_weights"]:
        yield "The loss was weighted by inverse class frequency."
    yield from _augmentation(record)
    chosen = f"epoch {record['selected_epoch']}, chosen by validation loss" if recipe["keep_best"] else "the last epoch"
    yield f"We kept the weights of {chosen}."
    if record["temperature"] != 1:
        yield f"The logits were divided by a temperature of {record['temperature']:.2f}, fitted on validation data."


def _decision(record: Record) -> Iterator[str]:
    positive, threshold = record["data"]["positive_class"], record["threshold"]
    if positive is not None:
        yield f"The positive class was {positive}."
    target = record.get("settings", {}).get("sensitivity")
    aim = f"chosen to reach a sensitivity of {100 * target:g}% on" if target else ""
    if threshold is None:
        yield "The class with the highest probability was predicted."
    elif aim and record["folds"]:
        yield f"Each fold had its own threshold on that class's probability, {aim} that fold's validation data."
    else:
        origin = f"{aim} validation data" if aim else "stored with the model"
        yield f"It was predicted at probabilities of {threshold:.3g} or more, a threshold {origin}."


def _statistics(record: Record) -> Iterator[str]:
    test = record["test"]
    averaged = f", with the mean of each patient's {_sample(record)}s' probabilities" * (test["unit"] == "patients")
    yield f"Scores were computed on {counted(test)}{averaged}."
    if len(record["data"]["classes"]) > 2:
        yield "ROC-AUC and average precision are unweighted means of each class against the rest."
    if record["subgroups"]:
        yield f"Scores were also computed by {_listed(list(record['subgroups']))}."
    grouped = f" and allow for dependence within groups ({record['data']['grouping']})" * (
        test["groups"] < test["count"]
    )
    yield (
        f"The 95% confidence intervals are Clopper-Pearson intervals at an effective sample size{grouped}; "
        "they do not include the variation between training runs."
    )
    versions = record["versions"]
    libraries = {"zachvit-timm": "zachvit-timm", "timm": "timm", "torch": "PyTorch"}
    yield f"The software was {_listed([f'{name} {versions[key]}' for key, name in libraries.items()])}."


def methods(record: Record) -> str:
    """Of a run's record, or of an evaluation's, which has no `settings`."""
    steps = [_task, *([_splits, _start, _training] if "settings" in record else []), _decision, _statistics]
    return " ".join(sentence for step in steps for sentence in step(record))
