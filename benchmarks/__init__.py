r"""The asv suite, and the commands that print the figures of docs/results.md.

Run `asv machine --yes` once, and take timings on an idle machine.

    python -m benchmarks.regression main HEAD               fail if anything is over 10% slower
    asv run 'HEAD^!'                                        record a commit
    asv publish && asv preview                              browse the records
    asv run --python=same --quick --bench score.Classes     try the working tree
    asv profile --python=same 'score.Classes.time_call\(10\)'

`--bench '^(?!large\.)'` leaves out the pools of a million rows. In a profile, kernels appear under
`Kernel.__call__`. For memory, accuracy and screening use `asv compare`, which marks more screening
as worse, although it is better. To add a benchmark of one call, subclass `_measure.Workload`.
"""
