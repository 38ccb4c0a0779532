site_name: inferna
theme:
  name: readthedocs
  highlightjs: false

nav:
  - Start: index.md
  - Installing: install.md
  - Models: models.md
  - Switching: switching.md
  - Text:
      - text.md
      - typed-output.md
      - tools.md
      - batch.md
      - notebook.md
      - vision.md
      - adapters-and-state.md
      - low-level.md
  - Audio and images: [speech.md, images.md]
  - Search and agents: [embeddings.md, rag.md, documents.md, agents.md, mcp.md, integrations.md]
  - Running: [cli.md, server.md, cluster.md, backends.md, checking.md, performance.md]
  - Reference: [options.md, api.md, rust.md, bindings.md, support.md, differences.md, architecture.md, contributing.md]

validation:
  anchors: warn
  omitted_files: warn

markdown_extensions:
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_options: {warnings: false}
            inherited_members: true
            merge_init_into_class: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_submodules: false
