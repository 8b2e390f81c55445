"""The supervisor's log, the workers' logs, the apps' histories and progress reports."""
