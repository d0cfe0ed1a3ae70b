"""Workflows: plain Python functions that call named model steps."""

from forethought.strategies.workflow.definition import Reply, Step, Workflow
from forethought.strategies.workflow.loading import SHIPPED, is_workflow, load_workflow
from forethought.strategies.workflow.strategy import build_workflow

__all__ = ["SHIPPED", "Reply", "Step", "Workflow", "build_workflow", "is_workflow", "load_workflow"]
