import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer
from transformers import AutoTokenizer, XLMRobertaTokenizer

from relspace.data.instance import Entity, Instance
from relspace.data.marked_text import parse_marked
from relspace.model.folder.stored import load_vocabulary
from relspace.model.inputs import tokenizing, words
from relspace.model.inputs.marking import mark
from relspace.runtime.process import patched


@pytest.fixture(scope="module", params=["tiny_bert", "tiny_roberta"])
def pair(request):
    folder = request.getfixturevalue(request.param)
    return load_vocabulary(folder), AutoTokenizer.from_pretrained(folder)


@given(st.lists(st.text("abThe.,é東", min_size=1, max_size=6), min_size=2, max_size=8), st.data())
def test_ids_equal_the_stock_tokenizers(pair, words, data):
    vocabulary, stock = pair
    head, tail = (data.draw(st.integers(0, len(words) - 1)) for _ in "ht")
    starts = [sum(len(word) + 1 for word in words[:i]) for i in range(len(words))]
    entities = [Entity(starts[i], starts[i] + len(words[i])) for i in (head, tail)]
    result = vocabulary.tokenizer([Instance(" ".join(words), *entities)])

    def ids(some):
        return stock(" ".join(some), add_special_tokens=False)["input_ids"]

    assert result.tokens.tolist() == ids(words)
    assert result.cuts[0, 1:5].tolist() == [len(ids(words[:i])) for i in (head, head + 1, tail, tail + 1)]


def test_special_tokens_typed_in_a_sentence_stay_text(pair):
    vocabulary, _ = pair
    sentence = parse_marked("<e1>a</e1> [SEP] [MASK] [unused0] [E1] </s> <mask> <e2>b</e2>")
    marked = mark(vocabulary.tokenizer([sentence]), vocabulary.marking)
    marking = vocabulary.marking
    assert not {marking.end, marking.mask, marking.head_open} & set(marked.ids[marked.text_places].tolist())


def test_special_pieces_of_a_unigram_vocabulary_stay_text():
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *"▁</>adkmnpsu", "<mask>"]
    stock = XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    tokenizer = tokenizing.SentenceTokenizer(stock.backend_tokenizer.to_str())
    text = "<s> a</s>a <pad> <unk> <mask>"
    assert stock.convert_ids_to_tokens(tokenizer.ids(text)) == list(f" {text}".replace(" ", "▁"))


def unigram_tokenizer():
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *"▁aBé.東京결혼", "▁aB", "東京", "<mask>"]
    return XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces]).backend_tokenizer.to_str()


@pytest.mark.parametrize(
    ("true_spaces", "pieces"), [(True, "▁aB . 東京 결 ▁aB"), (False, "▁aB ▁ . ▁ 東京 ▁ 결 ▁aB")]
)
def test_sentencepiece_has_a_space_only_where_the_text_has(true_spaces, pieces):
    tokenizer = pickle.loads(
        pickle.dumps(tokenizing.SentenceTokenizer(unigram_tokenizer(), True, true_spaces))
    )
    ids = tokenizer([parse_marked("<e1>aB</e1>.<e2>東京</e2>결 aB")]).tokens
    assert [*map(Tokenizer.from_str(tokenizer.definition).id_to_token, ids)] == pieces.split()


@pytest.fixture(scope="module", params=["tiny_bert", "tiny_roberta", "unigram"])
def definition(request):
    if request.param == "unigram":
        return unigram_tokenizer()
    return load_vocabulary(request.getfixturevalue(request.param)).tokenizer.definition


@given(st.text("aBé.東京결혼😀 \n\u3000", min_size=1, max_size=12), st.booleans(), st.data())
def test_offsets_cover_each_character_of_the_piece_that_their_tokens_are_in(definition, text, spaces, data):
    tokenizer = tokenizing.SentenceTokenizer(definition, spaces, data.draw(st.booleans()))
    ends = st.lists(st.integers(0, len(text)), min_size=2, max_size=2).map(sorted)
    rows = [Instance(text, Entity(*data.draw(ends)), Entity(*data.draw(ends))) for _ in range(2)]
    sentences, offsets = tokenizer(rows), tokenizer.offsets(rows)
    assert len(offsets) == len(sentences.tokens)
    for row, cuts in zip(rows, sentences.cuts, strict=True):
        for first, last, piece in ((0, 5, Entity(0, len(text))), (1, 2, row.head), (3, 4, row.tail)):
            covered = {place for span in offsets[cuts[first] : cuts[last]] for place in range(*span)}
            assert covered == {place for place in range(piece.start, piece.end) if not text[place].isspace()}


def test_an_entity_may_end_inside_a_word(tiny_bert):
    tokenizer = load_vocabulary(tiny_bert).tokenizer
    glued, spaced = (
        tokenizer([parse_marked(text)])
        for text in ("<e1>bill</e1>gates <e2>was</e2>born", "<e1>bill</e1> \n gates <e2>was</e2>\xa0born")
    )
    assert glued.tokens.tolist() == spaced.tokens.tolist()
    assert glued.cuts.tolist() == [[0, 0, 1, 2, 3, 4]]


def test_no_sentences_give_no_ids(pair):
    vocabulary, _ = pair
    assert len(mark(vocabulary.tokenizer([]), vocabulary.marking).ids) == 0


def test_long_unspaced_texts_do_not_pile_up(tiny_bert, monkeypatch):
    monkeypatch.setattr(tokenizing, "CACHED_BYTES", 20_000)
    tokenizer = load_vocabulary(tiny_bert).tokenizer
    for number in range(50):
        tokenizer.ids(f"{number}{'.' * 1000}")
        assert sum(len(word) + len(ids) for word, ids in tokenizer._words.items()) < 30_000


@pytest.mark.parametrize("fewest_for_arrow", [0, 1000])
@given(st.lists(st.text("ab東😀 \t\x1c\xa0\u3000\u3001", max_size=9), max_size=4), st.booleans(), st.data())
def test_texts_are_split_as_python_splits_each_piece(fewest_for_arrow, texts, spaced_start, data):
    cuts = [sorted(data.draw(st.integers(0, len(text))) for _ in range(4)) for text in texts]
    with patched(words, FEWEST_FOR_ARROW=fewest_for_arrow):
        split = words.split_texts(texts, np.array(cuts, np.int64).reshape(-1, 4), spaced_start)
    spelled = [split.distinct[number].decode(*words.CODEC) for number in split.numbers]
    for text, own, pieces in zip(texts, cuts, split.pieces, strict=True):
        for (start, end), (first, last) in zip(pairwise([0, *own, None]), pairwise(pieces), strict=True):
            assert [word.strip() for word in spelled[first:last]] == text[start:end].split()
            for word, place in zip(spelled[first:last], split.starts[first:last], strict=True):
                assert text.startswith(word.strip(), place)
                assert word[0].isspace() == (text[place - 1].isspace() if place else spaced_start)
