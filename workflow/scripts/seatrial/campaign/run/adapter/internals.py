"""The internals of Snakemake that we use. docs/snakemake.md says what each is for.

Snakemake gives no warning when an attribute that we set is no longer read, so each is checked
before it is used.
"""

from operator import attrgetter

import snakemake

from seatrial.core.errors import SeatrialError

# By the object that has them, and so by the moment from which they can be checked.
INTERNALS = {
    "snakemake": (
        *("cli.parse_args", "logging.logger", "settings.types.RerunTrigger.MTIME"),
        *("jobs.Job.remove_existing_output", "jobs.Job.cleanup", "cli.args_to_api"),
    ),
    "options": (
        *("executor", "dryrun", "touch", "no_hooks", "immediate_submit", "slurm_array_jobs"),
        *("profile", "resources", "delete_all_output", "jobs", "cores"),
    ),
    "showing": ("logger", "verbose", "printshellcmds", "show_failed_logs", "debug_dag"),
    "workflow": (
        *("is_main_process", "overwrite_configfiles", "config_settings.config", "default_target"),
        *("modifier.is_main_snakefile", "modifier.modify_path", "modifier.modify_rulename"),
        *("register_resource", "executor_plugin", "scheduler"),
        *("_onstart", "_onsuccess", "_onerror"),
        *("logger_manager.get_log_handlers", "logger_manager.get_logfile"),
    ),
    "planning": (
        *("dag.forcefiles", "dag.forcerules", "dag.needrun_jobs", "dag.ignore_incomplete"),
        "dag_settings.rerun_triggers",
    ),
    "slurm": (
        *("executor_settings.jobname_prefix", "executor_settings.qos"),
        *("remote_execution_settings.seconds_between_status_checks", "resource_settings.nodes"),
        *("executor_settings.reservation", "async_run"),
    ),
    "executor": (
        "sleep",
        "run_jobs",
        "run_job_pre",
        "report_job_success",
        "report_job_error",
        "active_jobs",
    ),
    "starting": ("scheduler.run",),
    "turns": ("scheduler.open_jobs", "scheduler.running", "dag.ready_jobs"),
    "submitting": ("scheduler._executor",),
    "job": ("get_log_error_info", "prepare", "is_group", "rule.shellcmd", "wildcards"),
    "job_error": ("event", "output"),
}


def check(owner: object, group: str) -> None:
    for name in INTERNALS[group]:
        try:
            attrgetter(name)(owner)
        except AttributeError:
            raise SeatrialError(
                f"Snakemake {snakemake.__version__} or its SLURM executor lacks `{name}`, which "
                "Seatrial relies on. Install the versions that Seatrial's package requires; "
                "`pip check` names them."
            ) from None
