// What a program needs of libfmt.so. Debian has no static build of it, and the shared one loads libstdc++.so.
#include <fmt/format-inl.h>

// fmt has moved these between its namespaces.
namespace fmt {
using namespace detail;

#if FMT_VERSION >= 120000
template locale_ref::locale_ref(const std::locale&);
template std::locale locale_ref::get<std::locale>() const;
#endif

namespace detail {

template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
#if FMT_VERSION < 120000
template locale_ref::locale_ref(const std::locale&);
template std::locale locale_ref::get<std::locale>() const;
#endif

}  // namespace detail
}  // namespace fmt
