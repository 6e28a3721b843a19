from pathlib import Path

from fingerprint_dag.report.data import ReportData


def write_report(data: ReportData, path: Path) -> None:
    path.write_text("")
