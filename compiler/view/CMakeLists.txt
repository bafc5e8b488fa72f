ingot_add_library(ingot_view)
target_link_libraries(ingot_view PUBLIC ingot_compiler PRIVATE ingot_files ingot_passes)

# The page's style and script go into its HTML, and that into a header.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.css page.js)
file(READ page.css style)
file(READ page.js script)
file(READ page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT page_template.h @ONLY CONTENT [[
#pragma once
#include <string_view>
inline constexpr std::string_view kPageTemplate = R"page(@page@)page";
]])
target_include_directories(ingot_view PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
