"""Every kind of policy. To add one, write its file in this package and list it."""

from reinforge.policy.book_networks import BookActor, DirectPolicy
from reinforge.policy.network import NetworkPolicy, SchedulePolicy
from reinforge.policy.pickled import PickledPolicy
from reinforge.policy.plan import PlanPolicy
from reinforge.policy.portfolio import PortfolioPlanner
from reinforge.policy.protocol import BookPolicy, Policy

POLICIES: list[type[Policy]] = [
    NetworkPolicy,
    SchedulePolicy,
    PlanPolicy,
    PickledPolicy,
    PortfolioPlanner,
    DirectPolicy,
    BookActor,
]


def policy_kinds() -> dict[str, type[Policy]]:
    return {policy.kind: policy for policy in POLICIES}


def book_policies() -> dict[str, type[BookPolicy]]:
    """Return the policies of the whole book that fit themselves, by their `model_type`."""
    books = [policy for policy in POLICIES if issubclass(policy, BookPolicy)]
    return {policy.kind: policy for policy in books if not policy.has_learner}
