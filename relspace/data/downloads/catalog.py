"""The public data sets that `relspace download` knows, each pinned to a commit."""

from dataclasses import dataclass
from typing import NamedTuple


class PinnedFile(NamedTuple):
    path: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class DataSet:
    about: str
    licence: str
    credit: str
    repository: str
    commit: str
    folder: str
    listing: str
    """Path within `folder`, size in bytes and SHA-256 of each file, set apart by white space."""

    @property
    def files(self) -> list[PinnedFile]:
        words = self.listing.split()
        rows = zip(words[::3], words[1::3], words[2::3], strict=True)
        return [PinnedFile(f"{self.folder}/{path}", int(size), sha256) for path, size, sha256 in rows]


DATA_SETS = {
    "semeval": DataSet(
        about="SemEval-2010 Task 8 as JSON lines: train, dev, test, 10% and 1%",
        licence="CC BY 3.0",
        credit="Hendrickx et al. 2010; splits by Peng et al. 2020",
        repository="thunlp/RE-Context-or-Names",
        commit="ae75ef183d0775c4c91ea8656b7cb1ea79fc4bb9",
        folder="finetune/supervisedRE/data/semeval",
        listing="""
            train.txt 1903726 5a53be5e2dfbf865f77c287deec7b9e8a12be333ffb6157bfb5a692250a06220
            dev.txt 435442 a91170e7c19354a895a58e582bf7fad43994467a0d27a8632319a70840b88e02
            test.txt 793305 1f33efe3db4dc6ff99f52416331682f3ec6759de526786d3629e6b43f8020795
            train_0.01.txt 21065 a335781b0c30925bfc35f1ab8a6696fe57db865e6ff11cfb1affb2e7a41a8004
            train_0.1.txt 195389 6d41bc49468c5bf0259b08a04ddd615bd98a4d69586ece3618b43451d0d95ddd
            rel2id.json 550 0c2c724d3a81fb81b02cd8d5ad0200456041737a4309ab05809d2df5727c2d73
        """,
    ),
    "semeval-original": DataSet(
        about="SemEval-2010 Task 8 in the task's own layout, with its key",
        licence="CC BY 3.0",
        credit="Hendrickx et al. 2010",
        repository="sahitya0000/Relation-Classification",
        commit="8eebbf2727013aaaa5ecd18b1f4732bd848e1e1c",
        folder="corpus",
        listing="""
            SemEval2010_task8_training/TRAIN_FILE.TXT
                1397759 c22fee88957d245a4b1650c6743eb8c594dcdeffc6a2aa1fa6cced059eebf0e3
            SemEval2010_task8_testing/TEST_FILE.txt
                349638 2f3cba5056d40a1dcecadd6eb2db0a809a85da1e916d07690695dde98bc92da8
            SemEval2010_task8_testing_keys/TEST_FILE_FULL.TXT
                473888 9ec7a35d5582b4da0fb72aa55a6121bc414ade573459e1dcf68bf189f8c18ae8
            SemEval2010_task8_testing_keys/TEST_FILE_KEY.TXT
                56199 c12e14456604480b2bcfe7f7a4b5806c14177b1dec0bcabb77e0d1baeab92169
        """,
    ),
    "fewrel": DataSet(
        about="FewRel's Wikipedia and PubMed validation sets",
        licence="MIT, (c) 2018 THUNLP; Wikipedia's text stays under CC BY-SA",
        credit="Han et al. 2018, Gao et al. 2019, and their annotators",
        repository="thunlp/FewRel",
        commit="278a2315d2138810a379cd8d5718914dc56e2582",
        folder="data",
        listing="""
            val_wiki.json 3534147 76bb44c2485b6faed358a3ce040eadafcc8a8835245cd7e6afc1bef672d4a0bf
            val_pubmed.json 432600 fc0f13b534f6664fe0d8aec231d7590313bc6510d00dbc1b6746147f6a2b46e6
            pid2name.json 80278 eeedd25512a8e4c2bc06b78009836d27de81807bcba6ed929debd5cd713c07ea
        """,
    ),
    "wiki80": DataSet(
        about="Wiki80: dev, and 10% and 1% of train",
        licence="none stated; built from FewRel (MIT); Wikipedia's text stays under CC BY-SA",
        credit="Han et al. 2019; splits by Peng et al. 2020",
        repository="thunlp/RE-Context-or-Names",
        commit="ae75ef183d0775c4c91ea8656b7cb1ea79fc4bb9",
        folder="finetune/supervisedRE/data/wiki80",
        listing="""
            dev.txt 2346457 f27fccbaa96f9c4f25fde1cd2e414bdc14e4fce872462e049a0d23a4d3541804
            train_0.01.txt 168747 ea53601af25c8a86155a8f38076ea72b369f7237f15b7b1b5582f6602ac88544
            train_0.1.txt 1633246 3cd866c89112915adeef7144eed079545a4fef6a4de74edcb8d2a3a69ab3bb95
            rel2id.json 1791 070dbe2e818498e887d703d80247a8381b840dd5325e2547f54753a2d9801409
            type2id.json 680 52d7dd75311fe092b978321db70672be2f1c328d5bd0423874ecae47a5e4994a
        """,
    ),
    "chemprot": DataSet(
        about="ChemProt: train, dev, test, 10% and 1%",
        licence="none stated; data of the BioCreative VI shared task",
        credit="Krallinger et al. 2017; Kringelum et al. 2016; splits by Peng et al. 2020",
        repository="thunlp/RE-Context-or-Names",
        commit="ae75ef183d0775c4c91ea8656b7cb1ea79fc4bb9",
        folder="finetune/supervisedRE/data/chemprot",
        listing="""
            train.txt 1121208 ab17b85c4fb869b2338d7c9617414e63f3c7225e5005920b18d9cd996f1049d8
            dev.txt 678657 bfe8f39e5146ad4bb16b23707dade850546a305047bc666f6f6824c6a7e3df2f
            test.txt 960369 372249c85ffea6d9a18dc5168cf45841b3d79b03412d6c620381cfc0dd3d6d49
            train_0.01.txt 12826 ff4f6f7cb1c627fce252dff8a20bd2c11bd5c328f5ec1315bf94d4e0e1b4ccae
            train_0.1.txt 112856 386b33045f6e95debc3b1caf3ec7039df95eff49a1e40d40213e8e144ba14e95
            rel2id.json 268 a27ebb33dcfaa01b3cd5024cd5727539407d5366314759b655db93749e3534ea
        """,
    ),
    "redocred": DataSet(
        about="Re-DocRED: dev and test",
        licence="MIT, (c) 2023 tonytan48; Wikipedia's text stays under CC BY-SA",
        credit="Tan et al. 2022, Yao et al. 2019, and their annotators",
        repository="tonytan48/Re-DocRED",
        commit="ccfb54f5ddf5836027c87badda10f6dfc56efaac",
        folder="data",
        listing="""
            dev_revised.json 3245588 051ee1d057204a5d08ef5502beacdadf191245b5eaf0e29ec2c607cf002c016f
            test_revised.json 3207228 ea673b7ef91e16510d7eb88863d3903e47318dc5653ef361266f27ae3b84723c
        """,
    ),
    "trex": DataSet(
        about="28 relations of T-REx, as LAMA ships them",
        licence="CC BY-NC 4.0, LAMA's (non-commercial use only); Wikipedia's text stays under CC BY-SA",
        credit="Elsahar et al. 2018; Petroni et al. 2019; copy by Kassner and Schütze",
        repository="norakassner/BERT-kNN",
        commit="f9c832b3a9851ce4e0b19592e0092df90e5a3fee",
        folder="data",
        listing="""
            TREx/P101.jsonl 1098177 d3bfb3039effe21d51882e62390ec4bcaa1b3271c1573c2d7fbc9510ec7f6567
            TREx/P103.jsonl 1659072 af67b0b4ddb78d72c869e239471d8cd9bff694979f364dc55bad264f82680a60
            TREx/P106.jsonl 839235 38419c902b10798de72ec9b85012d898012c48f2c7279e5c7308acea7fb7c1a9
            TREx/P108.jsonl 447579 1399150733b22c8a87900a34425ce3ae9a81e4f6849f383d2396886ee61991ff
            TREx/P127.jsonl 2190705 f360dea859ff39a95dccf3eee4a88dce8ba48dc28cb4901c165d6234dcbb9224
            TREx/P1303.jsonl 1196430 cf6848f7b9fe882977706500fca669dd8050260fb934accaf5f6a47f1e224664
            TREx/P136.jsonl 1715356 bc685add733237951dc6257b85152406c448479c9bd70a609bbf410b0e4acb9a
            TREx/P138.jsonl 3032737 3b56101e1e8d87fd8e76ea67a8604a7a0c97cbcced5be8fae98599f43242d66f
            TREx/P140.jsonl 1206129 e3f761f480880b345ba232013253c86103d831182915c72c18586f7bb463aa29
            TREx/P1412.jsonl 1311904 7dca9b20b3b1e7872b5ab3c62e2fa45eb334eaeaba360663e79b202183f0d142
            TREx/P159.jsonl 2146613 fc47af91adb94e0dc30f497edea51c93defd04a501b1829cad18024aa4f2600d
            TREx/P176.jsonl 2012362 a896c79cf9f4cfc3ef81f1e94b3bcdc06cae99868639fc18c122e6a9e5e0d015
            TREx/P178.jsonl 2247236 01bfe37b8652b7eb2634a34050201dd713cf70ee6b4a9be3cddeffe9be9ce939
            TREx/P19.jsonl 781810 43bd78be684935218e0ff5bdd498a07a7716d0cb61d6a51e5421b8090b7d38d3
            TREx/P20.jsonl 983660 d98750fb14c9715cc90b55fd0c052b3acd43f1b17297c176ca288fbb1822a0f0
            TREx/P264.jsonl 1046849 651041064738a606f1419ffb0e62af0934ceec5919b8ee464e0685b0a09d8119
            TREx/P27.jsonl 1394712 b50998606f7b2b1694f7b586acf24e2622c8fb71699fd8969aeaedc7185de585
            TREx/P31.jsonl 1407553 b26d5d60f926db14618e03dfa2864a937ab856f13450e055e97eb24a1883d17e
            TREx/P364.jsonl 946051 ed36cdb62d89ccde732c43ed2548d95c1ef40a35f87dbd0a903f74f7fe3e50a6
            TREx/P39.jsonl 1195492 3dbdf5979466eee1978dcbe9d9d3ace521e97a33313056c0c76d8c379aa6cbbd
            TREx/P407.jsonl 1324101 63d138722f694d860622d59cf20cccd76844704aa43b59159d12d89ce502d712
            TREx/P413.jsonl 790220 d1c5779b085a5ed6f1da4ab490420a0ad1e3772eabb0a9d9dd2490fd8cd5a090
            TREx/P449.jsonl 1916553 9c825322520803b58d4cff27bd23bcdcf40103f64a8dbf69389450c08da97408
            TREx/P463.jsonl 924820 76ea531241ee81eabedc22ad1b49d133a83c45f722862ad10b49d81aa6b92910
            TREx/P495.jsonl 1539183 972af554eb265e4f86bc27bbb9cdfa68d28ba6194aa0f993c55c93c9f28579c6
            TREx/P527.jsonl 3818371 7de7e2bd86f3eab8fed7a26a558bc830a1adfb53b9d3afaf49b4da06c97264c4
            TREx/P740.jsonl 989985 2f20f16f0b8460484ad68ee012a26d36bdb26c5a284dfa893ba4648550a4170b
            TREx/P937.jsonl 1113440 63c2398058f91b792754e2bb29d06fe43687e21151a8d01ca26f26daa36a9974
            relations.jsonl 10436 a35bc05a53939b844dd2441fbf6f80d0a6a315fee61c863db81b9b37124699ba
        """,
    ),
    "rebel": DataSet(
        about="REBEL's sample of 1,000 Wikipedia abstracts",
        licence="CC BY-NC-SA 4.0 (non-commercial use only)",
        credit="Huguet Cabot and Navigli 2021",
        repository="Babelscape/rebel",
        commit="54ea5fd07dafece420c28c6f71f1c6431f42797c",
        folder="data/rebel",
        listing="""
            sample.jsonl 3080838 e91bd927e539b40a6f0dc08f1281869e9ca939670d7f642f9228130613f8050c
        """,
    ),
}
