"""Which tests `make test` leaves to `make test-slow`.

A rule is the start of a test's id, after `tests/`: a folder, a file, a test or one case.
A rule that changes nothing fails `test_suite.py`.
"""

from collections import Counter

SLOW = (
    # Each starts a browser, a kernel or a Jupyter server, or installs crewviz.
    "browser/",
    "course/test_0",
    "course/test_1",
    "cli/test_installed.py",
    "cli/test_lab.py::test_the_server_is_private",
    "cli/test_lab.py::test_with_the_users_own_token",
    "cli/test_site.py::test_ctrl_c",
    "test_guides.py::test_the_guide_runs",
    "widgets/test_explorer.py::test_a_static_explorer",
    "widgets/test_chain.py::test_it_displays_as_a_picture",
    # Each imports CrewAI in a new Python, which cannot be a fork of a warm one.
    "cli/test_record.py::test_each_outermost_kickoff",
    "cli/test_record.py::test_a_kill_loses_only",
    "cli/test_record.py::test_calls_outside_a_kickoff",
    "cli/test_record.py::test_a_reply_that_comes_after",
    "cli/test_record.py::test_the_app_goes_on",
    "cli/test_record.py::test_a_refused_crewai",
    "cli/test_record.py::test_a_tools_fingerprint",
    "contract/test_flow_projects.py::test_the_record_command",
    "contract/test_projects.py::test_a_scaffold_gets_its_report",
    "loading/test_process.py::test_a_warm_process_outlasts",
    "loading/test_process.py::test_the_process_ends_with_a_caller",
    "loading/test_process.py::test_the_projects_own_environment",
    # Each opens a project many times.
    "contract/test_projects.py::test_a_mended_project",
    "loading/test_finding.py::test_a_later_crew_is_offered",
    "loading/test_forms.py::test_several_crews_are_listed",
    "loading/test_sandbox.py::test_a_project_reads_back",
    "loading/test_sandbox.py::test_the_copy_is_private",
    "loading/test_sandbox.py::test_memory_works_beside",
    "analysis/checks/test_prompts.py::test_the_crews_that_crewai_scaffolds",
    "analysis/checks/test_cures.py::test_for_a_project_it_names",
    "cli/test_commands.py::test_a_new_crewai_project",
    "engine/test_replay_inputs.py::test_paths_and_loaded",
    "engine/test_replay_inputs.py::test_every_command",
    "loading/test_finding.py::test_a_notebook_that_writes",
    "contract/test_projects.py::test_a_project_with_memory_and_no_key",
    # Each rehearses every route of a Flow, several times.
    "render/test_flow_views.py::test_a_click_takes_another",
    "render/test_flow_views.py::test_inputs_has_the_flows",
    "analysis/checks/test_routes.py::test_a_join_of_one",
    "cli/test_diff.py::test_check_covers_every_route",
    # Each makes a folder of runs.
    "runs/test_before_and_after.py::test_a_safe_cut",
    "runs/test_before_and_after.py::test_a_report_without_text",
    "runs/test_loading.py::test_many_runs_need_no",
    "runs/test_reuse.py::test_planted_dependencies",
    # Each repeats one thing hundreds of times, or waits for a time limit.
    "contract/test_memory.py::test_a_step_that_hangs",
    "contract/test_memory.py::test_the_temporary_store",
    "engine/test_interrupts.py::test_no_interrupt_leaves",
    "engine/test_lone_calls.py::test_a_recording_of_over_a_thousand",
    "engine/test_rehearsal_is_free.py::test_a_hundred_rehearsals",
    "loading/test_obstacles.py::test_an_endless",
    "loading/test_process.py::test_a_project_that_blocks",
    "loading/test_process.py::test_a_crash_is_reported_though",
    "trial/test_spending.py::test_what_was_paid_for",
    "loading/test_opening.py::test_a_loop_that",
    "model/test_run_file_fuzz.py",
    "importing/test_fuzz.py",
    "trial/test_verdicts.py::test_no_planted_need",
    "runs/test_outliers.py::test_no_ordinary_run",
    "runs/test_outliers.py::test_planted_runs_are_found",
)
"""`make test` runs none of these, apart from `KEPT`."""

KEPT = (
    "browser/test_report_in_browser.py::test_it_plays_and_shows_a_script_as_text",
    "course/test_01_the_default.py",
    "cli/test_installed.py::test_the_wheel_holds_every_file",
    "cli/test_installed.py::test_report_runs_on_a_crew",
)
"""`make test` runs all of these, so that it has a test of each slow kind."""

SAMPLED = (
    # Each case opens a project in a sandbox.
    "loading/",
    "contract/test_projects.py",
    # Each case kicks off a crew or a Flow several times.
    "analysis/checks/test_routes.py",
    "analysis/test_tool_changes.py",
    "analysis/test_what_if.py::test_a_random_forecast",
    "analysis/test_what_if.py::test_forecasts_hold_around",
    "contract/test_context_rule.py",
    "engine/test_against_the_wire.py",
    "engine/test_random_flows.py",
    "importing/test_instrumentors.py",
    "providers/test_bill.py",
    "providers/test_direct_calls.py",
    "render/test_any_crew_draws.py",
    "render/test_report.py::test_awkward_text",
    "render/test_what_if_panel.py::test_with_a_summary",
    "trial/",
)
"""`make test` runs the first case of each of these tests, and every fifth after it."""

_STRIDE = 5


def find_slow(test_ids):
    """Return each slow test's id, with the rules that make it slow. The ids are in the order of collection."""
    slow, cases = {}, Counter()
    for test_id in test_ids:
        function = test_id.partition("[")[0]
        rules = _matching((*SLOW, *SAMPLED) if cases[function] % _STRIDE else SLOW, test_id)
        cases[function] += 1
        if rules and not _matching(KEPT, test_id):
            slow[test_id] = rules
    return slow


def find_unused_rules(test_ids):
    """Return the rules that make none of these tests slow, and those in `KEPT` that bring none back."""
    used = {rule for rules in find_slow(test_ids).values() for rule in rules}
    used |= {rule for each in test_ids if _matching((*SLOW, *SAMPLED), each) for rule in _matching(KEPT, each)}
    return [rule for rule in (*SLOW, *KEPT, *SAMPLED) if rule not in used]


def _matching(rules, test_id):
    return [rule for rule in rules if test_id.startswith(f"tests/{rule}")]
