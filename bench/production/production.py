"""PRODUCTION[name](large, device) makes a Launch of a kernel that fetch.py has downloaded."""

import attention_launches
import expert_launches
import inductor_launches
import matmul_launches
import recurrence_launches
from launch import Launches

PRODUCTION: Launches = {
    **attention_launches.LAUNCHES,
    **expert_launches.LAUNCHES,
    **matmul_launches.LAUNCHES,
    **recurrence_launches.LAUNCHES,
    **inductor_launches.LAUNCHES,
}
