site_name: askwise
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  __pycache__/
hooks:
  - docs/generated.py
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            force_inspection: true
            heading_level: 3
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
