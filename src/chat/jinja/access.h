#pragma once

#include "chat/jinja/value.h"

// Looking inside a value. What is not there is undefined, but looking inside the undefined is an error.

namespace gallop::jinja {

// `object.name` prefers a method to an item, and `object[key]` an item to a method.
Value get_attribute(const Value& object, const Value& name);
Value get_item(const Value& object, const Value& key);

// `object[start:stop:step]`, where a bound may be none or undefined.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

Integer length(const Value& object);

}  // namespace gallop::jinja
