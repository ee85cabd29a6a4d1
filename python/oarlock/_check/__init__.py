"""The workings of `oarlock check` and `oarlock bench`. docs/check.md is their manual."""
