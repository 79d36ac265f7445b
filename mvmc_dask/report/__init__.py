"""What each clustering means: a page, its figures and its tables. See docs/report.md."""

from mvmc_dask.report import figures
from mvmc_dask.report.page import notebook_html, write_page, write_report
from mvmc_dask.report.style import png
from mvmc_dask.report.summary import Summary, summarise
from mvmc_dask.report.tables import all_tables, check_tables, write_tables

__all__ = [
    "Summary",
    "all_tables",
    "check_tables",
    "figures",
    "notebook_html",
    "png",
    "summarise",
    "write_page",
    "write_report",
    "write_tables",
]
