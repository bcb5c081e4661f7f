#pragma once

#include <memory>
#include <string>

#include "backend/networks.h"
#include "draft/drafter.h"

namespace gallop {

std::unique_ptr<Drafter> make_chain_drafter(std::string name, ChainNetwork network, const DrafterSetting& setting);

}  // namespace gallop
