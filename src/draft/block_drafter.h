#pragma once

#include <memory>
#include <string>

#include "backend/networks.h"
#include "draft/drafter.h"

namespace gallop {

std::unique_ptr<Drafter> make_block_drafter(std::string name, BlockNetwork network, const DrafterSetting& setting);

}  // namespace gallop
