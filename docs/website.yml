# The site's settings, for Zensical. See website.py.
site_name: Forethought
docs_dir: pages
dev_addr: 127.0.0.1:8080
use_directory_urls: false

theme:
  font: false  # the theme would fetch its own
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, toggle: {icon: lucide/sun, name: Dark mode}}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, toggle: {icon: lucide/moon, name: Light mode}}
extra_css: [website.css]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the anchors that GitHub makes

nav:
  - README.md
  - tutorial.md
  - Guides:
      - guides/thinking-bill.md
      - guides/classify.md
      - guides/application.md
      - guides/workflow.md
      - guides/study.md
      - guides/own-method.md
  - Answering:
      - topics/voting.md
      - topics/policies.md
      - topics/answers.md
      - topics/structured.md
      - topics/cascades.md
      - topics/verifiers.md
      - topics/probability.md
      - topics/signals.md
      - topics/programs.md
      - topics/sandbox.md
      - topics/tree.md
      - topics/workflows.md
      - topics/optimizer.md
      - topics/extending.md
  - Measuring:
      - topics/tasks.md
      - topics/evaluation.md
      - topics/replay.md
      - topics/reports.md
      - topics/store.md
      - topics/harnesses.md
  - Running models:
      - topics/settings.md
      - topics/backends.md
      - topics/engine.md
      - topics/server.md
      - topics/ray.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
      - reference/formats.md
      - glossary.md
  - Results:
      - results/README.md
      - results/stopping.md
      - results/signals.md
      - results/cascades.md
      - results/verifiers.md
      - results/applications.md
      - results/programs.md
      - results/tree.md
      - results/optimizer.md
      - results/grading.md
      - results/speed.md
  - Project:
      - contributing.md
      - architecture.md
      - repository/CHANGELOG.md
