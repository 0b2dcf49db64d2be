// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/types.h>
#include <stdint.h>

#include "layouts.h"

/* What mlx5_ifc.h takes from the kernel's other headers. */
typedef uint8_t u8;
#define BIT(number) (1u << (number))
#define BIT_ULL(number) (1ull << (number))
#define DECLARE_FLEX_ARRAY(type, name) type name[0]
#include MLX5_IFC

/* In its structures, each byte stands for one bit. */
#define TYPE(name) struct mlx5_ifc_##name##_bits
#define FIELD(name, member) { offsetof(TYPE(name), member), sizeof(((TYPE(name) *)0)->member) }

const struct field match_ethertype = FIELD(fte_match_param, outer_headers.ethertype);
const struct field match_destination = FIELD(fte_match_param, outer_headers.dst_ipv4_dst_ipv6.ipv4_layout.ipv4);
const struct field action_type = FIELD(set_action_in, action_type);
const struct field action_field = FIELD(set_action_in, field);
const struct field action_offset = FIELD(set_action_in, offset);
const struct field action_length = FIELD(set_action_in, length);
const struct field action_data = FIELD(set_action_in, data);
const size_t match_bytes = sizeof(TYPE(fte_match_param)) / 8;
const size_t outer_bytes = sizeof(TYPE(fte_match_set_lyr_2_4)) / 8;
const size_t action_bytes = sizeof(TYPE(set_action_in)) / 8;
const unsigned int outer_headers = 1 << MLX5_CREATE_FLOW_GROUP_IN_MATCH_CRITERIA_ENABLE_OUTER_HEADERS;
const unsigned int type_set = MLX5_ACTION_TYPE_SET;
const unsigned int field_ethertype = MLX5_ACTION_IN_FIELD_OUT_ETHERTYPE;
