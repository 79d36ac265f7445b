"""What the names that people give to columns and variables usually mean."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")


class Kind:
    """A family of names. `SampleID`, `sample.id` and `Sample Id` all count as `sample_id`."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)

    def __contains__(self, name: str) -> bool:
        return bool(self._pattern.fullmatch(_WORD_BREAK.sub("_", name).strip("_").lower()))

    def share(self, names: Iterable[str]) -> float:
        found = [name in self for name in names]
        return sum(found) / max(len(found), 1)


_SAMPLE = (
    "sample|patient|subject|participant|individual|specimen|case|cell|obs|observation|instance|"
    "record|row|item|doc|document|image|file|customer|user|donor"
)
_FEATURE = (
    "gene|feature|probe|probe_?set|transcript|protein|peptide|antibody|mi_?rna|otu|asv|taxon|taxa|"
    "metabolite|compound|variable|marker|peak|snp|cpg|ensembl|entrez|hugo|hgnc|symbol|term|word"
)
_KEY = "id|ids|name|names|no|nr|num|number|code|key|index|barcode|barcodes"

# Headings of a column of ids.
UNNAMED = Kind(r"|unnamed_\d+(_\d+)?|index_level_\d+|level_0|column1|null_dask_index")
SAMPLE_ID = Kind(rf"({_SAMPLE})(s?_?({_KEY}))?|samples|barcodes?")
PLAIN_ID = Kind(r"ids?|identifier|uu?id|guid|idx|index|key|names?|id_(no|number)")
OTHER_ID = Kind(r"\w+_(id|uuid|barcode)|id_[a-z]\w*|pid|sid")
FEATURE_ID = Kind(
    rf"((ensembl|entrez|hugo|hgnc)_)?({_FEATURE})s?(_?({_KEY}|symbols?))?|id_ref|"
    r"(hybridization|composite_element)_ref|attrib_name|clade_name|tracking_id|target_id"
)
# Tables of these are as often clustered by their rows.
FEATURE_OR_SAMPLE_ID = Kind(r"(compound|term|word|protein|peptide|symbol|taxon|taxa|variable)\w*")
# Numeric columns that describe a feature, in a table whose other columns are samples.
FEATURE_DETAIL = Kind(
    r"chr|chrom|chromosome|start|end|stop|strand|pos|position|(gene_|effective_)?length|"
    r"description|genomic_coordinate|gweight|mz|m_z|rt|retention_time"
)

LABEL = Kind(
    r"(\w+_)?(true|gt|class)?(labels?|lbls?)\d*|labels?_\w+|class(es)?|targets?|"
    r"gt|gnd|gnds|(ground_?)?truth|y_?true|true_?y"
)
# These mark a labeling only when the values are whole numbers.
LIKELY_LABEL = Kind(
    r"y\d*|y_\w+|(\w+_)?(class|cluster|group|category|batch|fold|split|subtype|type)(es|s)?|"
    r"outcome|diagnosis|condition|species|digit|genotype|treatment|cohort|celltype|cultivar|"
    r"leiden|louvain|date|timestamp"
)
MASK = Kind(r"ind|inds|index|indicator|folds?|(\w+_)?masks?|miss(ing)?(_\w+)?|sn|w|we")

# A file or sheet that describes the samples.
ANNOTATION_TABLE = Kind(
    r"(\w+_)?(meta|meta_?data|annotations?|labels?|truth|pheno(types?)?)|sample_(info|sheet)|design"
)

# The names themselves, as they stand along one side of a table.
SAMPLE_NAME = Kind(
    rf"({_SAMPLE}|s|pt|id|mouse|rep|ctrl|control)_?[a-z]?\d+(_\w+)?|"
    r"x?(tcga|gtex|target)_\w+|(gsm|[sed]r[rsx]|samn|ach_)\d+\w*|(\w+_)?[acgt]{12,}(_\w+)?|\w+_bam"
)
FEATURE_NAME = Kind(
    rf"({_FEATURE}|feat|f|x|v|var|pc|dim|col|column|attr|pixel|g)_?\d+|"
    r"ens[a-z]*[gtp]\d{6,}\w*|(cg|rs|ilmn_)\d{4,}|\w+_at|(hsa|mmu)_(mi_?r|let)\w+|chr\w+_\d+_\d+"
)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
