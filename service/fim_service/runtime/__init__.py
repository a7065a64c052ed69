"""What every part of a running process uses: outages, tasks, timings and logs."""
