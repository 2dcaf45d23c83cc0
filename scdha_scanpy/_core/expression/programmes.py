"""Genes of states that cells of any type can be in, for human and mouse.

The lists are model-written, from general knowledge. Symbols match in any letter case.
"""

import numpy as np
import pandas as pd

_GENES = {
    # Replication, then mitosis, then the histones that are made only in S phase.
    "cell_cycle": """
        MCM2 MCM3 MCM4 MCM5 MCM6 MCM7 MCM10 PCNA PCLAF KIAA0101 2810417H13RIK TYMS TK1 DHFR RRM1
        RRM2 FEN1 LIG1 GINS1 GINS2 CDC6 CDC45 CDT1 GMNN CLSPN DTL HELLS UHRF1 ATAD2 CHAF1A ASF1B
        CCNE1 CCNE2 E2F1 E2F8 RAD51 RAD51AP1 BRCA1 EXO1 UNG CDCA7 ESCO2 FBXO5 MYBL2 ZWINT UBE2T
        MKI67 TOP2A CDK1 CCNA2 CCNB1 CCNB2 CCNF CDC20 CDC25C CDKN3 CKS1B CKS2 PLK1 AURKA AURKB
        BIRC5 UBE2C UBE2S PTTG1 NUSAP1 TPX2 PRC1 ASPM ANLN ECT2 RACGAP1 CEP55 CENPA CENPE CENPF
        CENPM CENPU CENPW NDC80 NUF2 SPC24 SPC25 KNL1 CASC5 BUB1 BUB1B MAD2L1 TTK NEK2 PBK MELK
        KIF2C KIF4A KIF11 KIF14 KIF15 KIF20A KIF20B KIF22 KIF23 KIFC1 SMC2 SMC4 NCAPG NCAPD2 CDCA2
        CDCA3 CDCA5 CDCA8 DLGAP5 HMMR GTSE1 CKAP2 CKAP2L HJURP TACC3 SGO1 SGOL1 SGO2 SGOL2 INCENP
        TROAP DEPDC1 PIMREG FAM64A FOXM1 KPNA2 ARL6IP1 HMGB2 STMN1 TUBA1B
        HIST1H4C H4C3 HIST1H1B H1-5 H1F5 HIST1H1A H1-1 H1F1 HIST1H3B H3C2 HIST1H2AP HIST1H2AE
        H2AC8 H2AFX H2AX H2AFZ H2AZ1
    """,
    # Heat shock, and the immediate early genes that warm dissociation switches on.
    "stress": """
        HSPA1A HSPA1B HSPA6 HSPA8 HSPB1 HSPD1 HSPE1 HSPH1 HSP90AA1 HSP90AB1 DNAJA1 DNAJA4 DNAJB1
        DNAJB4 BAG3 CACYBP CHORDC1 AHSA1 FKBP4 ZFAND2A SERPINH1 UBC DDIT3 PPP1R15A GADD45B
        FOS FOSB JUN JUNB JUND EGR1 EGR2 ATF3 IER2 IER3 IER5 DUSP1 ZFP36 BTG2 NR4A1 KLF2 KLF6 SOCS3
    """,
    "interferon": """
        ISG15 ISG20 IFI6 IFI27 IFI27L2A IFI35 IFI44 IFI44L IFI47 IFIH1 IFIT1 IFIT2 IFIT3 IFIT3B
        IFIT5 IFITM1 IFITM3 MX1 MX2 OAS1 OAS1A OAS2 OAS3 OASL OASL1 OASL2 RSAD2 CMPK2 HERC5 HERC6
        USP18 XAF1 IRF7 STAT1 STAT2 EIF2AK2 DDX58 RIGI DDX60 EPSTI1 LY6E BST2 PLSCR1 SAMD9 SAMD9L
        PARP9 PARP14 RNF213 RTP4 ZBP1 GBP1 GBP2 CXCL10 CXCL11 TNFSF10 TRIM22 TRIM30A NT5C3A IIGP1
    """,
    "sex": """
        XIST TSIX RPS4Y1 RPS4Y2 DDX3Y EIF1AY EIF2S3Y KDM5D UTY USP9Y ZFY NLGN4Y PRKY TMSB4Y TTTY14
        TTTY15 TXLNGY
    """,
}
PROGRAMMES = {name: frozenset(genes.split()) for name, genes in _GENES.items()}
MITOCHONDRIAL = "mitochondrial"
# "MT-CO1", R's "MT.CO1" and the fly's "mt:CoI", also after a genome's prefix. Not "MT1A".
_MITOCHONDRIAL = r"(?:.*_)?MT[-.:]"


def _upper(symbols: np.ndarray) -> list[str]:
    """One call on all the names together is ten times as fast as one on each."""
    names = np.asarray(symbols, dtype=object).tolist()
    return "\0".join(map(str, names)).upper().split("\0") if names else []


def is_mitochondrial(symbols: np.ndarray) -> np.ndarray:
    """Which genes the mitochondrial genome encodes."""
    names = _upper(symbols)
    found = np.array(["MT" in name for name in names], bool)
    some = pd.Index(np.array(names, dtype=object)[found], dtype=object)
    found[found] = some.str.match(_MITOCHONDRIAL)
    return found


def in_programme(symbols: np.ndarray, programme: str) -> np.ndarray:
    """Which genes belong to one of `PROGRAMMES`, or are `MITOCHONDRIAL`."""
    if programme == MITOCHONDRIAL:
        return is_mitochondrial(symbols)
    genes = PROGRAMMES[programme]
    return np.fromiter(map(genes.__contains__, _upper(symbols)), bool)


def symbols_among(kinds: list[np.ndarray]) -> np.ndarray:
    """Of several kinds of gene name, such as IDs and symbols, the one with most known symbols."""
    known = frozenset().union(*PROGRAMMES.values())
    if len(kinds) == 1:
        return kinds[0]
    return max(kinds, key=lambda names: len(known.intersection(_upper(names))))
