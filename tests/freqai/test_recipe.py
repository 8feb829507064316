import pytest

from reinforge.freqai.config import own_keys
from reinforge.walkforward.recipe import Recipe

READS = (
    """bonus = self.config["my_bonus"] + self.config["freqai"]['my_fine'] + self.config["fee"]"""
)


@pytest.mark.parametrize(
    ("outer", "inner", "changes"),
    [
        ({"my_bonus": 2}, {}, ["my_bonus"]),
        ({}, {"my_fine": 2}, ["freqai.my_fine"]),
        ({"for_the_strategy": 2}, {"identifier": "other"}, []),
    ],
)
def test_a_key_of_the_users_own_counts_if_the_models_code_names_it(tmp_path, outer, inner, changes):
    (source := tmp_path / "Mine.py").write_text(READS)

    def recipe(outer, inner):
        config = {"my_bonus": 1, **outer, "freqai": {"my_fine": 1, **inner}}
        return Recipe.of(config["freqai"], own_keys(config), [source])

    assert recipe(outer, inner).changes_since(recipe({}, {})) == changes
