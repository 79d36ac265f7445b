"""The experiments of Yao et al. (2019), on any data. See docs/paper.md."""
