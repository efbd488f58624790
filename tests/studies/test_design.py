import pytest

from stforecast import InputError
from stforecast.studies.design import read_design


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "study.yaml").write_text(text)
        return tmp_path / "study.yaml"

    return write


def test_a_variant_overrides_the_recipe_however_each_spells_a_key(write, tmp_path):
    (tmp_path / "recipe.yaml").write_text("train: {epochs: 7}\nmodel: {width: 8, diagonal: mask}")
    file = write(f"""
data: speeds.csv
config: {tmp_path / "recipe.yaml"}
reference: b
variants:
  a:
  b: {{epochs: 3, model.diagonal: penalty, grid: {{model: {{strength: [1, 2]}}, attention: [sdpa, clock]}}}}
  24: {{window: 24, reference: null}}
  c: {{reference: 24}}
""")
    a, b, *others = read_design(file, tmp_path).variants
    assert [each.reference for each in (a, b, *others)] == ["b", None, None, "24"]
    assert (a.candidates[0].config.train.epochs, a.candidates[0].config.model.diagonal) == (7, "mask")
    configs = [each.job(4).config for each in b.candidates]
    assert {(c.train.epochs, c.train.seed, c.model.width, c.model.diagonal) for c in configs} == {
        (3, 4, 8, "penalty")
    }
    assert [(c.model.strength, c.model.attention) for c in configs] == [
        (1, "sdpa"), (1, "clock"), (2, "sdpa"), (2, "clock"),
    ]  # fmt: skip


def test_every_name_gets_its_own_folder_inside_the_study(write, tmp_path):
    file = write("data: d\nvariants: {a: , A: , a b: , a/b: , ../a: , '..': , 速度: , '': }")
    folders = [variant.candidates[0].folder for variant in read_design(file, tmp_path).variants]
    assert {folder.resolve().parent for folder in folders} == {tmp_path / "runs"}
    assert len({folder.name.lower() for folder in folders}) == 8


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "variants: field required"),
        ("variants: {a: {}", "not plain YAML"),
        ("variants: !!python/object/apply:os.getcwd []", "not plain YAML"),
        ("variant: {a: }", "Did you mean 'variants'"),
        ("variants: {a: }\nepochs: 3", "Move it under `config`"),
        ("variants: {a: }\nseeds: 5", "list them"),
        ("variants: {a: }\nseeds: [1, 1]", "listed twice"),
        ("variants: {a: }\nseeds: [-1]", "greater than or equal to 0"),
        ("variants: {a: }\nreference: b", "'b' is no variant"),
        ("variants: {a: {model.widht: 3}}", "variant 'a': unknown key 'model.widht'"),
        ("variants: {a: {seed: 3}}", "List the seeds"),
        ("variants: {a: , b: {graph: null}}", "all variants share"),
        ("variants: {a: }\ndatasets: {b: c.csv}", "either `data` or"),
        ("variants: {a: {config: [1]}}", "`config` holds settings"),
        ("variants: {a: {model: 'mine.py:build'}}", "never imports code"),
        ("variants: {a: {grid: {epochs: 3}}}", "a grid lists the values"),
        ("variants: {a: {grid: {epochs: [3, 3]}}}", "twice"),
        ("variants: {a: {grid: {epochs: [3, 0]}}}", "train.epochs"),
        ("variants: {a: {grid: {window: [6, 12]}}}", "different targets"),
        (f"variants: {{a: {{grid: {{epochs: {[*range(50)]}, batch_size: {[*range(50)]}}}}}}}", "12,500 runs"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_before_anything_is_written(command, write, tmp_path, text, cause):
    message = command.refused("study", write(f"data: speeds.csv\n{text}"), "--out", tmp_path / "out")
    assert "study.yaml" in message and cause in message
    assert not (tmp_path / "out").exists()


def test_settings_lie_in_layers_and_folders_go_by_data_set_and_variant(tmp_path):
    (tmp_path / "authors.yaml").write_text("train: {epochs: 5, clip: 2}")
    study = {
        "config": {"epochs": 2, "zeros": "real", "unit": "mph"},
        "datasets": {"METR-LA": {"data": "a.csv", "config": {"epochs": 3, "unit": "km/h"}}, "b/c": tmp_path},
        "variants": {"plain": {}, "STID": {"config": tmp_path / "authors.yaml", "train.clip": 4}},
    }
    jobs = [each.job(1) for each in read_design(study, tmp_path).candidates]
    assert [(job.config.train.epochs, job.config.train.clip, job.config.context.unit) for job in jobs] == [
        (3, 1, "km/h"), (5, 4, "km/h"), (2, 1, "mph"), (5, 4, "mph"),
    ]  # fmt: skip
    assert [job.dataset.data for job in jobs[1:3]] == ["a.csv", str(tmp_path)]
    assert jobs[1].folder == tmp_path / "runs/METR-LA/STID/seed-1"
    assert jobs[3].folder.parents[2] == tmp_path / "runs" and len({job.label for job in jobs}) == 4


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        ({}, "either `data` or"),
        ({"data": ["a.csv", "b.csv"]}, "List several under `datasets`"),
        ({"data": {"a": "a.csv"}}, "List several under `datasets`"),
        ({"datasets": {}}, "at least 1"),
        ({"datasets": {"a": None}}, "'a' needs `data`"),
        ({"datasets": {"a": {"data": "a.csv", "grpah": "g.csv"}}}, "Did you mean 'graph'"),
        ({"datasets": {"a": "a.csv"}, "graph": "g.csv"}, "its own `graph`"),
        ({"datasets": {"la": "a.csv", "LA": "b.csv"}}, "differ only in case"),
        ({"datasets": {"a": {"data": "a.csv", "config": {"epochs": -1}}}}, "variant 'v' on a: train.epochs"),
    ],
)
def test_a_mistake_in_the_data_sets_is_named(study, cause):
    with pytest.raises(InputError, match=cause):
        read_design(study | {"variants": {"v": {}}})


def test_a_mapping_may_name_a_model_and_a_recipe_that_it_points_to_may_not(tmp_path):
    (tmp_path / "recipe.yaml").write_text("model: {name: 'theirs.py:build'}")
    study = {"data": "a.csv", "variants": {"a": {"model": "mine.py:build"}}}
    assert read_design(study).candidates[0].config.model.name == "mine.py:build"
    with pytest.raises(InputError, match="never imports code"):
        read_design(study | {"variants": {"a": {"config": tmp_path / "recipe.yaml"}}})
