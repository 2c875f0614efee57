# The released interface, which test_released_interface.py holds: what the user docs of each release show, and no more.
# Add to it at a release; take nothing out.

# `name` can be read, `name(...)` can be called so, and `name = value` can be set and starts with that value.
# A class that users only receive has no constructor here.
members:
  crewviz:
    - Call
    - Comparison
    - CostReport
    - CrewvizError
    - Delegate(coworker, task, *, answer=None)
    - EngineError
    - Finding
    - Forecast
    - InputError
    - Leak
    - LoadError
    - LoadedCrew
    - Price(input, output, *, cached=None, cache_write=None, reasoning=None, tiers=())
    - PriceTier(input, output, *, above=0)
    - Run
    - RunFailed
    - RunFileError
    - ScriptedLLM(outputs=None, *, output_tokens=500, model='scripted', function_calling=True, context_window=128000)
    - Segment
    - ToolCall(name, arguments={}, *, result=200)
    - Trail
    - build_graph(crew, *, name=None, python=None)
    - check(crew_or_run, inputs=None, **rehearsal_options)
    - compare(before, after, *, price=None)
    - explore(crew_or_run, inputs=None, **rehearsal_options)
    - explore_chain()
    - find_leaks(runs)
    - forecast_chain(base_tokens, output_tokens, *, context='all_prior', summary_after=None)
    - load_crew(path, name=None)
    - load_run(path)
    - quiz(crew_or_run, inputs=None, **rehearsal_options)
    - record(crew, inputs=None, *, on_update=None)
    - recording()
    - rehearse(crew, inputs=None, *, outputs=None, output_tokens=500, run_callbacks=False, run_tools=False,
      memory_from=None, name=None, python=None, tool_calls=0, tool_result_tokens=200, routes=None, max_visits=3)
    - to_mermaid(crew_or_run_or_graph)
  crewviz.course:
    - exercise(name)
    - new_folder()
    - offline_embedder(texts)
    - quiz_last_first(run)
    - recorded_run()
    - runs_by_version()
    - show_prompt(call)
    - start()
  Run:
    - inputs
    - tasks
    - calls
    - graph
    - status
    - error
    - notes
    - input_tokens
    - output_tokens
    - result
    - id
    - started
    - crewai_version
    - steps
    - follow(text)
    - task(task)
    - cost(price=None)
    - cost_report(price=None, *, runs_per_day=None)
    - what_if(*, context=None, output_tokens=None, summary_after=None, tool_calls=None, tool_result_tokens=None)
    - to_records()
    - save(path)
    - figure(kind='flow', *, lens='all', width=960, price=None)
    - to_html(path, price=None, *, include_text=True)
  "Run.tasks[0]": [name, status, output, calls, first_prompt, recalls, input_tokens, output_tokens, error, step]
  "Run.tasks[0].recalls[0]": [score]
  "Run.steps[0]": [name, visit, tasks, route]
  Trail: [told, said, origins, mentions]
  "Trail.mentions[0]": [task, call, kind, source, excerpt]
  Run.graph node: [name, agent, context_mode, async_execution, conditional, output_model, memory, callbacks, guardrails,
    outside, status, input_tokens, output_tokens]
  Run.graph edge: [kind, order, tokens]
  build_graph() node: [name, agent, context_mode, async_execution, conditional, output_model, memory, callbacks,
    guardrails, outside]
  build_graph() edge: [kind, order]
  Call: [task, purpose, model, agent, messages, reply, segments, input_tokens, output_tokens, usage, error, provider,
    service_tier, cache_breakpoints, started, seconds]
  Call.usage: [input_tokens, output_tokens, cached_tokens]
  Segment: [kind, source, label, text, tokens, message, resent, part, via]
  Forecast:
    - tasks
    - input_tokens
    - notes
    - cost(price=None)
    - cost_report(price=None, *, runs_per_day=None)
    - to_code(language='python')
  "Forecast.tasks[0]": [original]
  Comparison:
    - tasks
    - edges_added
    - edges_removed
    - input_change
    - cost_change
    - notes
    - prompt_diff(task)
  "Comparison.tasks[0]": [name, before, after, input_change]
  "Comparison.tasks[0].before": [input_tokens, output_tokens, cost]
  CostReport: [tasks, crew, total, per_run, per_month, naive, naive_per_month, input_ratio, token_ratio, near_window,
    unpriced, notes, is_floor]
  CostReport.total: [input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens, cost, models]
  check(): [not_checked, run_error]
  Finding: [code, severity, task, message, fix, related, change]
  Leak: [source_run, target_run, text, route, task, message, fix]
  LoadedCrew: [crew, inputs, notes]
  RunFailed: [run]
  explore():
    - lens = 'all'
    - step = None
    - presenting = False
    - runs_per_day = 50
    - price = None
    - run
    - follow = ''
    - record()
    - to_html(path, *, include_text=True)
  quiz():
    - presenting = False
    - run
  course.exercise():
    - check(answer)
    - hint()
    - solution()
  course.exercise().check(): [status]

ancestors:
  CrewvizError: [Exception]
  EngineError: [CrewvizError, Exception]
  InputError: [CrewvizError, ValueError, Exception]
  LoadError: [CrewvizError, Exception]
  RunFailed: [CrewvizError, Exception]
  RunFileError: [CrewvizError, Exception]

exercises: [keep-a-secret, make-a-chain, fan-out-and-in, slim-the-schema, a-memory-each, hide-the-card, stop-the-myth,
  meet-the-budget, separate-the-bills, interpolate, context-rule, kickoff-loop, mend-the-project, trim-the-search,
  brief-the-rewrite]

# A flag with no `values` is a switch.
every command: &shared
  --help: {}
  -h: {short_for: --help}
  --quiet: {}
  -q: {short_for: --quiet}
  --traceback: {}
  --crew: {values: 1}
  --input: {values: 1, repeats: true}
  --answer: {values: 1, repeats: true}
  --answer-tokens: {values: 1, repeats: true}
  --output-tokens: {values: 1}
  --run-callbacks: {}
  --run-tools: {}
  --python: {values: 1}
  --route: {values: 1, repeats: true}
  --max-visits: {values: 1}
  --tool-calls: {values: 1, repeats: true}
  --tool-result-tokens: {values: 1, repeats: true}

commands:
  crewviz:
    --help: {}
    -h: {short_for: --help}
    --version: {}
    COMMAND: {position: 1, values: A..., required: true, choices: [report, graph, check, diff, lab, record, site]}
  report:
    <<: *shared
    PATH: {position: 1, values: 1, required: true}
    --output: {values: 1, default: report.html}
    -o: {short_for: --output}
    --no-text: {}
    --price: {values: 1, repeats: true}
    --save: {values: 1}
  graph:
    <<: *shared
    PATH: {position: 1, values: 1, required: true}
    --format: {values: 1, choices: [table, json, mermaid], default: table}
    --rehearse: {}
    --save: {values: 1}
  check:
    <<: *shared
    PATH: {position: 1, values: 1, required: true}
    --format: {values: 1, choices: [text, json], default: text}
    --max-input-tokens: {values: 1}
    --max-cost: {values: 1}
    --price: {values: 1, repeats: true}
    --ignore: {values: 1, repeats: true}
    --all: {}
    --save: {values: 1}
  diff:
    <<: *shared
    BEFORE: {position: 1, values: 1, required: true}
    AFTER: {position: 2, values: 1, required: true}
    --format: {values: 1, choices: [text, markdown, json], default: text}
    --price: {values: 1, repeats: true}
  site:
    NOTEBOOK: {position: 1, values: '*'}
    --output: {values: 1, default: site}
    -o: {short_for: --output}
    --title: {values: 1}
  record:
    COMMAND: {position: 1, values: '...', required: true}
    --output: {values: 1, default: runs}
    -o: {short_for: --output}
    --quiet: {}
  lab:
    <<: *shared
    PATH: {position: 1, values: '?'}
    --dir: {values: 1}
    --port: {values: 1}
    --no-browser: {}
