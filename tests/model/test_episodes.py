import numpy as np
import pytest

from relspace.errors import UserError
from relspace.metrics.episodes import draw_episodes, episode_accuracies, neighbour_precision

LABELS = list("aaabbbcccd")


def test_an_episode_repeats_no_row_and_no_relation():
    episodes = draw_episodes(LABELS, ways=2, shots=2, count=50, seed=0)
    names = np.array(LABELS)[episodes]
    assert all(len(set(episode.ravel())) == 6 for episode in episodes)
    assert (names == names[:, :, :1]).all()
    assert set(names.ravel()) == set("abc")


def test_too_few_relations_are_refused():
    with pytest.raises(UserError, match="the data has 3"):
        draw_episodes(LABELS, ways=4, shots=1, count=1, seed=0)


def test_cosine_ignores_length_and_dot_does_not():
    vectors = np.array([[1, 0], [1, 0.1], [50, 50], [1, 1.1]])
    episodes = np.array([[[0, 1], [2, 3]]])
    assert episode_accuracies(vectors, episodes).tolist() == [1]
    assert episode_accuracies(vectors, episodes, "dot").tolist() == [0.5]


def test_a_row_is_not_its_own_neighbour():
    vectors = np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1]])
    assert neighbour_precision(vectors, list("aabc"), k=1) == 0.5
