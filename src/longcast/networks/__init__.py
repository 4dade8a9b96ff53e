"""One file for each architecture: a frozen config and a plain module. A network never trains, scales or logs."""
