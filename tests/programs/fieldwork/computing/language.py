"""Text, speech and codes."""

import heapq
import math
import statistics
import string
from collections import Counter, defaultdict

import numpy as np
from scipy import fft, signal, special, stats
from scipy.special import logsumexp

from programs.fieldwork import case, draws

rng = draws(0, 464)


@case(rng.uniform(0.1, 1, 6))
def huffman(weights):
    p = weights / weights.sum()
    heap = [float(v) for v in p]
    heapq.heapify(heap)
    length = 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        length += merged
        heapq.heappush(heap, merged)
    return length - stats.entropy(p, base=2)


RULES = [("S", "NP", "VP"), ("VP", "V", "NP"), ("NP", "D", "N"), ("NP", "NP", "NP")]
LEXICON = {"the": ["D"], "dog": ["N", "V"], "saw": ["V", "N"], "fish": ["NP", "N", "V"]}


@case(rng.uniform(0.2, 0.9, 4), "the dog saw fish fish")
def inside_probability(weights, sentence):
    words = sentence.split()
    n = len(words)
    chart = defaultdict(float)
    for i, word in enumerate(words):
        for tag in LEXICON[word]:
            chart[i, i + 1, tag] = 1 / len(LEXICON[word])
    for width in range(2, n + 1):
        for i in range(n - width + 1):
            j = i + width
            for k in range(i + 1, j):
                for w, (head, left, right) in zip(weights, RULES):
                    chart[i, j, head] += w * chart[i, k, left] * chart[k, j, right]
    return math.log(chart[0, n, "S"])


# Information retrieval: BM25F field weights tuned with an NDCG-weighted pairwise loss

vocabulary = [f"term{i}" for i in range(70)]
zipf = 1 / np.arange(2, 72) / np.sum(1 / np.arange(2, 72))
rng = draws(31975, 16385, spare=1991066448)
documents = [
    {
        field: rng.choice(vocabulary, rng.integers(lo, hi), p=zipf).tolist()
        for field, lo, hi in [("title", 3, 8), ("body", 25, 90)]
    }
    for _ in range(40)
]
judgements = {
    " ".join(rng.choice(vocabulary[3:30], 3, replace=False)): rng.choice(
        4, 40, p=[0.65, 0.2, 0.1, 0.05]
    )
    for _ in range(6)
}


def build_postings(docs):
    postings = defaultdict(lambda: defaultdict(dict))
    for doc_id, doc in enumerate(docs):
        for field, tokens in doc.items():
            for term, count in Counter(tokens).items():
                postings[term][doc_id][field] = count
    return postings


@case(
    {
        "k1": 1.3,
        "boost": {"title": 2.6, "body": 0.9},
        "b": {"title": 0.45, "body": 0.75},
        "temperature": 0.8,
    },
    documents,
    judgements,
)
def bm25f_ranking_loss(params, docs, qrels, depth=15):
    postings = build_postings(docs)
    mean_length = {f: statistics.fmean(len(d[f]) for d in docs) for f in params["boost"]}
    losses = []
    for query, grades in qrels.items():
        scores = defaultdict(float)
        for term in query.split():
            df = len(postings[term])
            idf = math.log1p((len(docs) - df + 0.5) / (df + 0.5))
            for doc_id, counts in postings[term].items():
                tf = sum(
                    params["boost"][f]
                    * n
                    / (1 + params["b"][f] * (len(docs[doc_id][f]) / mean_length[f] - 1))
                    for f, n in counts.items()
                )
                scores[doc_id] += idf * tf * (params["k1"] + 1) / (params["k1"] + tf)
        ids, top = zip(*heapq.nlargest(depth, scores.items(), key=lambda hit: hit[1]))
        gain = np.exp2(grades[list(ids)]) - 1
        discount = 1 / np.log2(np.arange(len(ids)) + 2)
        ideal = (np.exp2(np.sort(grades)[::-1][: len(ids)]) - 1) @ discount
        swap = np.subtract.outer(gain, gain).clip(0) * np.abs(np.subtract.outer(discount, discount))
        margin = np.subtract.outer(top, top) / params["temperature"]
        losses.append(np.sum(swap * np.logaddexp(0, -margin)) / ideal)
    return sum(losses) / len(losses)


SENTENCES = [
    [("the", "D"), ("dog", "N"), ("runs", "V")],
    [("dogs", "N"), ("run", "V")],
    [("the", "D"), ("run", "N"), ("ends", "V"), ("the", "D"), ("day", "N")],
]
rng = draws(0, 870)


@case({"emit": rng.normal(size=(3, 3)), "move": rng.normal(size=(3, 3))}, SENTENCES)
def tagger(weights, sentences):
    counts = Counter(word for sentence in sentences for word, _ in sentence)
    vocabulary = {w: i + 1 for i, w in enumerate(sorted(w for w, n in counts.items() if n > 1))}
    tags = ["D", "N", "V"]
    loss = 0
    for sentence in sentences:
        words, labels = zip(*sentence)
        emissions = weights["emit"][[vocabulary.get(w.lower(), 0) for w in words]]
        gold = [tags.index(label) for label in labels]
        score = sum(emissions[t, y] for t, y in enumerate(gold))
        score += sum(weights["move"][a, b] for a, b in zip(gold[:-1], gold[1:]))
        alpha = emissions[0]
        for row in emissions[1:]:
            alpha = special.logsumexp(alpha[:, np.newaxis] + weights["move"], axis=0) + row
        loss += special.logsumexp(alpha) - score
    return loss / len(sentences)


# Linguistics: inside probabilities of a small treebank's sentences under a weighted grammar

GRAMMAR = {
    "S": {"NP VP": 0.1},
    "PP": {"P NP": 0.2},
    "P": {"with": 0.4, "in": 0.1},
    "NP": {"D N": 1.1, "NP PP": -0.3, "she": 0.2, "stars": -0.6},
    "VP": {"V NP": 0.9, "VP PP": 0.15, "slept": -0.5},
    "D": {"the": 0.7, "a": 0.2},
    "N": {"man": 0.5, "telescope": -0.2, "park": 0.1, "saw": -1.5},
    "V": {"saw": 0.8, "watched": 0.1},
}
CORPUS = [
    "she saw the man with a telescope",
    "the man slept in the park",
    "she watched stars",
    "she watched a man with the saw in the park",
    "she watched stars",
]


@case(GRAMMAR, CORPUS)
def grammar_perplexity(weights, corpus):
    rules = []
    for parent, options in weights.items():
        total = sum(map(math.exp, options.values()))
        rules += [(parent, rhs.split(), math.exp(w) / total) for rhs, w in options.items()]
    bits = tokens = 0
    for sentence, count in Counter(corpus).items():
        words = sentence.split()
        n = len(words)
        chart = {
            (i, i + 1): {parent: p for parent, rhs, p in rules if rhs == [word]}
            for i, word in enumerate(words)
        }
        for span in range(2, n + 1):
            for i in range(n - span + 1):
                cell = chart.setdefault((i, i + span), {})
                for mid in range(i + 1, i + span):
                    left, right = chart[i, mid], chart[mid, i + span]
                    for parent, rhs, p in rules:
                        if len(rhs) == 2 and rhs[0] in left and rhs[1] in right:
                            cell[parent] = cell.get(parent, 0.0) + p * left[rhs[0]] * right[rhs[1]]
        bits -= count * math.log2(chart[0, n]["S"])
        tokens += count * n
    return 2 ** (bits / tokens)


# Speech processing: copy synthesis of a vowel, scored by mel-cepstral distortion


def synthesise_vowel(formants, bandwidths, tilt, fs, n=1600):
    wave = np.zeros(n)
    wave[::67] = 1.0
    wave = signal.lfilter([1.0], [1.0, -tilt], wave)
    for f, bw in zip(formants, bandwidths):
        r = np.exp(-np.pi * bw / fs)
        a = np.array([1.0, -2 * r * np.cos(2 * np.pi * f / fs), r * r])
        wave = signal.lfilter([a.sum()], a, wave)
    return wave / np.abs(wave).max()


def mfcc(wave, fs, n_mels=20, n_fft=256):
    wave = np.append(wave[0], wave[1:] - 0.97 * wave[:-1])
    frames = np.lib.stride_tricks.sliding_window_view(wave, 200)[::80] * np.hamming(200)
    power = np.abs(fft.rfft(frames, n_fft)) ** 2
    corners = 700 * (10 ** np.linspace(0, np.log10(1 + fs / 1400), n_mels + 2) - 1)
    bins = fft.rfftfreq(n_fft, 1 / fs)
    bank = np.array([np.interp(bins, corners[m : m + 3], [0, 1, 0]) for m in range(n_mels)])
    return fft.dct(np.log(power @ bank.T + 1e-8), norm="ortho")[:, 1:13]


RECORDING = synthesise_vowel([730, 1090, 2440], [80, 90, 130], 0.94, 8000)
rng = draws(3, 656)


@case(
    {
        "formants": np.array([660.0, 1210.0, 2520.0]),
        "bandwidths": np.array([95.0, 110.0, 150.0]),
        "tilt": 0.9,
    },
    RECORDING + rng.normal(0, 0.003, 1600),
    8000,
)
def vowel_distortion(voice, recording, fs):
    difference = mfcc(synthesise_vowel(fs=fs, **voice), fs) - mfcc(recording, fs)
    return 10 / np.log(10) * np.sqrt(2 * (difference**2).sum(axis=1)).mean()


# Cryptanalysis: a relaxed key for a substitution cipher, scored by a bigram model

ALPHABET = string.ascii_lowercase + " "
corpus = (
    "the convoy will leave the harbour at first light and keep close to the northern shore "
    "until the weather clears when the escort joins them they are to make for the open sea "
    "at their best speed and send no signal except in the gravest danger a dozen quiet "
    "boats will follow with the remaining stores and the wounded from the garrison"
)
rng = draws(271828, 5005)
secret = str.maketrans(ALPHABET, "".join(rng.permutation(list(ALPHABET))))
intercept = "the stores are to reach the garrison when the weather clears".translate(secret)


def bigram_model(text, smoothing):
    counts = np.full((27, 27), smoothing)
    for (first, second), n in Counter(zip(text, text[1:])).items():
        counts[ALPHABET.index(first), ALPHABET.index(second)] += n
    return counts.sum(axis=1) / counts.sum(), counts / counts.sum(axis=1)[:, None]


@case(
    {"key": rng.normal(0, 0.5, (27, 27)), "temperature": 0.8, "smoothing": 0.1}, intercept, corpus
)
def decipherment_bits(guess, ciphertext, corpus):
    belief, transition = bigram_model(corpus, guess["smoothing"])
    log_key = guess["key"] / guess["temperature"]
    for _ in range(15):
        log_key -= logsumexp(log_key, axis=0, keepdims=True)
        log_key -= logsumexp(log_key, axis=1, keepdims=True)
    key = np.exp(log_key)
    bits = 0.0
    for symbol in map(ALPHABET.index, ciphertext):
        belief = belief * key[:, symbol]
        evidence = belief.sum()
        bits -= math.log2(evidence)
        belief = (belief / evidence) @ transition
    vagueness = -(key * log_key).sum() / 27
    return bits / len(ciphertext) + 0.05 * vagueness


SKIP_CORPUS = "the cat sat on the mat . the dog sat on the log . cats and dogs"
rng = draws(0, 2115)


@case([rng.normal(size=(11, 3)), rng.normal(size=(11, 3))], SKIP_CORPUS)
def skip_gram(tables, text, window=2):
    inputs, outputs = tables
    words = [w.strip(".,") for w in text.lower().split() if w != "."]
    ids = {}
    for word in words:
        ids.setdefault(word, len(ids))
    tokens = list(map(ids.__getitem__, words))
    sampler = np.random.default_rng(1)
    loss, pairs = 0.0, 0
    for i, centre in enumerate(tokens):
        context = tokens[max(0, i - window) : i] + tokens[i + 1 : i + 1 + window]
        for other in context:
            noise = sampler.choice(len(ids), size=2, replace=False)
            loss += np.logaddexp(0, -inputs[centre] @ outputs[other])
            loss += np.logaddexp(0, outputs[noise] @ inputs[centre]).sum()
            pairs += 1
    return loss / pairs


rng = draws(0, 2355, spare=1659446282)


@case(
    {"mean": np.array([[-1.0], [1.2]]), "stay": 1.0}, [rng.normal(size=(n, 1)) for n in (5, 9, 3)]
)
def viterbi_training(model, sequences):
    stay = 1 / (1 + np.exp(-model["stay"]))
    log_move = np.log([[stay, 1 - stay], [1 - stay, stay]])
    scores = []
    for sequence in sequences:
        emit = -0.5 * ((sequence[:, None, :] - model["mean"]) ** 2).sum(axis=2)
        best, back = emit[0], []
        for e in emit[1:]:
            candidates = best[:, None] + log_move
            back.append(candidates.argmax(axis=0))
            best = candidates.max(axis=0) + e
        path = [int(best.argmax())]
        while back:
            path.insert(0, back.pop()[path[0]])
        moves = log_move[path[:-1], path[1:]].sum()
        scores.append((emit[np.arange(len(path)), path].sum() + moves) / len(sequence))
    return -np.mean(scores)


# Natural language modelling: held-out perplexity of a Kneser-Ney trigram with a decaying cache.


def sample_text(length, vocabulary=60):
    zipf = 1 / np.arange(1, vocabulary + 1)
    ids = [0]
    for draw in rng.choice(vocabulary, length, p=zipf / zipf.sum()):
        ids.append((7 * ids[-1] + draw) % vocabulary if rng.random() < 0.6 else draw)
    return [f"w{i}" for i in ids]


class KneserNey:
    def __init__(self, tokens, discounts):
        self.discounts = discounts
        self.vocabulary = len(set(tokens)) + 1
        self.followers = defaultdict(Counter)
        grams = Counter(zip(tokens, tokens[1:], tokens[2:]))
        for _ in range(3):
            for gram, count in grams.items():
                self.followers[gram[:-1]][gram[-1]] = count
            grams = Counter(gram[1:] for gram in grams)

    def prob(self, word, context):
        lower = self.prob(word, context[1:]) if context else 1 / self.vocabulary
        seen = self.followers.get(context)
        if not seen:
            return lower
        d = self.discounts[len(context)]
        held_back = sum(d[min(c, 3) - 1] for c in seen.values())
        kept = seen[word] - d[min(seen[word], 3) - 1] if word in seen else 0.0
        return (kept + held_back * lower) / seen.total()


rng = draws(88213, 16769)


@case(
    {
        "discounts": [[0.5, 0.9, 1.3], [0.65, 1.05, 1.4], [0.8, 1.15, 1.5]],
        "cache_weight": 0.08,
        "cache_decay": 0.93,
    },
    sample_text(1500),
    sample_text(160),
)
def cached_trigram_perplexity(hyper, train, held_out):
    model = KneserNey(train, hyper["discounts"])
    cache, log_probs = {held_out[1]: 1.0}, []
    for i in range(2, len(held_out)):
        word = held_out[i]
        recent = cache.get(word, 0.0) / sum(cache.values())
        static = model.prob(word, tuple(held_out[i - 2 : i]))
        log_probs.append(math.log2(static + hyper["cache_weight"] * (recent - static)))
        cache = {w: weight * hyper["cache_decay"] for w, weight in cache.items()}
        cache[word] = cache.get(word, 0.0) + 1.0
    return 2 ** (-math.fsum(log_probs) / len(log_probs))
