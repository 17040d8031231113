extends: _training.yaml
launch: {command: [sh, train.sh, "{{ image }}", --new-flag]}
overrides: [{before: 2026-06-01, launch: {command: [sh, train.sh, "{{ image }}", --old-flag]}}]
