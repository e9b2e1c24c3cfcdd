site_name: tf_gen
# The pages link to the README and to the examples, so `make docs` gathers them all here.
docs_dir: build/pages
use_directory_urls: false
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
            filters: ["!^_"]
nav:
  - README.md
  - Start: [docs/tutorial.md, docs/install.md, docs/trained_models.md]
  - Train: [docs/commands.md, docs/data.md, docs/checkpoints.md, docs/gpus.md]
  - Models:
      [docs/pixelcnn.md, docs/pixelsnail.md, docs/dual.md, docs/glow.md, docs/mmd_gan.md, docs/gene_gan.md, docs/vae.md]
  - Try an idea: [docs/python.md, docs/extending.md]
  - Score and publish: [docs/reporting.md, docs/metrics.md, docs/reproducing.md]
  - Other programs: [docs/exporting.md, docs/forks.md, docs/legacy.md]
  - Our claims: [docs/fidelity.md, docs/performance.md]
  - Look up: [docs/troubleshooting.md, docs/reference.md, CHANGELOG.md]
  - Work on tf_gen: [CONTRIBUTING.md, docs/architecture.md]
