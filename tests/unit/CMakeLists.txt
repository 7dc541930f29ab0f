bridle_tests(unit_tests USES base cli proto)
